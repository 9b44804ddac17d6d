"""Real CUDA tensors on the stand-in. `test_device.py` runs this file under `pytest --warpsift`."""

import ctypes
import threading

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from torch.testing import assert_close
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

import warpsift

finds = lambda kind: pytest.mark.warpsift(expect=kind)


@triton.jit
def bump(source, target, count):
    at = tl.arange(0, 128)
    tl.store(target + at, tl.load(source + at, at < count) + 1, at < count)


def zeros(*shape, **named):
    return torch.zeros(*shape or (128,), device="cuda", **named)


def empty(*shape, **named):
    return torch.empty(*shape or (128,), device="cuda", **named)


def on_side(work, waits=True):
    side = torch.cuda.Stream()
    if waits:
        side.wait_stream(torch.cuda.current_stream())
    with side:
        work()
    return side


@pytest.mark.parametrize(
    "compute",
    [
        lambda x: x.permute(3, 1, 0, 2)[::2, :, 1:, ::2].cumsum(1),
        lambda x: (x[:, :1].expand(3, 4, 5, 6) * x).transpose(1, 3).half(),
        lambda x: x.unfold(3, 3, 1).sort(-1),
        lambda x: x.clone().permute(2, 0, 3, 1)[::2, ::2, ::2, ::2].neg_()._base,
        lambda x: torch.add(x, 1, out=x.new_empty(0)),
        lambda x: x[x > 0.5],
        lambda x: torch._foreach_norm([x.half(), x * 1e5]),
        lambda x: torch.complex(x, x).conj()[0, 0] @ torch.complex(x, -x)[0, 0].T,
        lambda x: torch.nn.functional.conv2d(x, x[:2, :, :2, :2]),
        lambda x: torch.nn.functional.scaled_dot_product_attention(x, x, x),
    ],
)
def test_an_operator_gives_what_it_does_on_the_host(compute):
    x = torch.rand(3, 4, 5, 6)
    assert_close(compute(x.cuda()), compute(x), check_device=False)


def test_halves_accumulate_in_singles():
    rows = torch.randn(3000, 8, device="cuda", dtype=torch.half)
    norm = torch.nn.LayerNorm(8, device="cuda", dtype=torch.half)
    norm(rows).backward(torch.ones_like(rows))
    assert (norm.bias.grad == 3000).all()
    ones = torch.ones(2, 300, device="cuda", dtype=torch.bfloat16)
    assert torch.mm(ones, ones.T, out_dtype=torch.float32)[0, 0] == 300
    with torch.autocast("cuda"):
        assert (ones.float() @ ones.T.float()).dtype == torch.half


def test_batch_norm_updates_its_running_statistics():
    norm = torch.nn.BatchNorm1d(2, device="cuda")
    norm(zeros(4, 2) + 10)
    assert_close(norm.running_mean, zeros(2) + 1)


def test_random_numbers_follow_the_devices_generator():
    def draw(seed):
        torch.cuda.manual_seed(seed)
        return torch.stack([torch.rand(4, device="cuda") for _ in range(2)])

    state = torch.get_rng_state()
    assert torch.equal(draw(1), draw(1)) and len(torch.cat([draw(1), draw(2)]).unique()) == 16
    assert torch.equal(state, torch.get_rng_state())


@finds("out-of-bounds")
def test_no_allocator_pads_a_tensor():
    bump[(1,)](zeros(), zeros(127), 128)


def half_written(dtype=torch.float32):
    x = empty(16, 8, dtype=dtype)
    x[:, :7] = 1
    return x


@finds("uninitialised")
@pytest.mark.parametrize("dtype", [torch.float32, torch.half, torch.int8])
@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.t().contiguous(),
        lambda x: (x * 2).float(),
        lambda x: x.amax(1).repeat(8),
        lambda x: x.clamp(max=0),
        lambda x: (x.t() == 5).float(),
    ],
)
def test_unwritten_elements_pass_through_operators(change, dtype):
    bump[(1,)](change(half_written(dtype)), zeros(), 128)


@pytest.mark.warpsift(strict=True)
@pytest.mark.parametrize(
    "choose",
    [
        lambda x: x[:, torch.arange(8, device="cuda") % 7],
        lambda x: torch.where(torch.arange(8, device="cuda") < 7, x, 1),
        lambda x: x.index_fill_(1, torch.tensor([7], device="cuda"), 1),
    ],
)
def test_an_operator_that_leaves_them_out_passes_none_on(choose):
    out = empty()
    bump[(1,)](choose(half_written()), out, 128)
    assert out.sum() == 256


@finds("race")
@pytest.mark.parametrize(
    "first",
    [lambda x: bump[(1,)](x, x, 128), lambda x: x[100:].add_(1)],
    ids=["kernel", "operator"],
)
@pytest.mark.parametrize(
    "second", [lambda x: bump[(1,)](x, empty(), 128), torch.sum], ids=["kernel", "operator"]
)
def test_two_streams_race_whatever_lies_between(first, second):
    x = zeros()
    on_side(lambda: first(x))
    zeros().add(1).exp()
    second(x)


def test_two_streams_may_share_a_storage_but_no_element():
    x = zeros(8, 16)
    side = on_side(lambda: x[:, ::2].add_(1))
    x[:, 1::2].add_(2)
    torch.cuda.current_stream().wait_stream(side)
    assert x.sum() == 192


@pytest.mark.parametrize(
    "recorded", ["side", *(pytest.param(it, marks=finds("race")) for it in ("own", None))]
)
def test_a_tensor_that_another_stream_uses_needs_record_stream(recorded):
    x, out = zeros(), zeros()
    side = on_side(lambda x=x: bump[(1,)](x, out, 128))
    if recorded:
        x.record_stream(side if recorded == "side" else torch.cuda.current_stream())
    del x
    empty()
    side.synchronize()


def test_a_wait_before_the_next_allocation_does_as_well():
    x, out = zeros(), zeros()
    side = on_side(lambda x=x: bump[(1,)](x, out, 128))
    del x
    torch.cuda.current_stream().wait_stream(side)
    assert out.sum() == 128


@finds("race")
def test_a_large_operator_in_place_races_with_a_kernel():
    x, out = zeros(1 << 16), zeros()
    on_side(lambda: bump[(1,)](x, out, 128))
    x.add_(1)


@pytest.mark.parametrize(
    "use",
    [
        lambda x: torch.equal(x, x),
        torch.nonzero,
        lambda x: x[x > 0],
        pytest.param(lambda x: x[x.long()], marks=finds("race")),
    ],
)
def test_an_operator_waits_if_the_host_needs_its_answer(use):
    x = zeros()
    on_side(lambda: use(x.add_(1) * 2))
    x.mul_(2)


def test_batch_norm_only_reads_its_statistics_after_training():
    norm, x = torch.nn.BatchNorm1d(2, device="cuda").eval(), zeros(4, 2)
    on_side(lambda: norm(x))
    assert norm(x).sum() == 0


@pytest.mark.parametrize(
    "mix", [lambda x: x + x.cpu(), lambda x: x.cpu().add_(x), lambda x: x.half() @ x]
)
def test_an_operator_refuses_what_it_does_on_a_gpu(mix):
    with pytest.raises(RuntimeError, match="same (device|dtype)"):
        mix(zeros(4, 4))


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("kind", [torch.nn.LSTM, torch.nn.GRU])
def test_a_recurrent_layer_has_the_hosts_values_and_gradients(kind, bias):
    def run(layer, x):
        y = layer(x.requires_grad_())[0]
        return y, torch.autograd.grad(y.square().sum(), [x, *layer.parameters()])

    layer, x = kind(3, 4, bias=bias), torch.rand(5, 2, 3)
    expected = run(layer, x.clone())
    assert_close(run(layer.cuda(), x.cuda()), expected, check_device=False)


@finds("race")
def test_pinned_memory_is_read_late_by_a_copy_to_a_view():
    pinned = torch.zeros(128).pin_memory()
    zeros(256)[::2].copy_(pinned, non_blocking=True)
    pinned.numpy()[5] = 1


def test_the_summary_of_memory_can_be_printed():
    assert "Allocated memory" in torch.cuda.memory_summary()


@triton.jit
def produce(middle):
    gdc_launch_dependents()
    tl.store(middle + tl.arange(0, 128), 7.0)


@triton.jit
def consume(middle, out, WAITS: tl.constexpr):
    if WAITS:
        gdc_wait()
    tl.store(out + tl.arange(0, 128), tl.load(middle + tl.arange(0, 128)))


@pytest.mark.parametrize("waits", [True, pytest.param(False, marks=finds("race"))])
def test_a_dependent_launch_must_wait_though_a_tensor_is_freed_first(waits):
    middle, out, spare = zeros(), zeros(), zeros()
    produce[(1,)](middle)
    del spare
    consume[(1,)](middle, out, waits, launch_pdl=True)


def test_a_graph_replays_its_operators_and_its_kernels_in_order():
    x, graph = zeros(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        doubled = 2 * x
        bump[(1,)](doubled, x, 128)
        total, noise = x.sum(), torch.rand_like(x)
    seen = []
    for _ in range(3):
        graph.replay()
        seen.append((total.item() / 128, noise[0].item()))
    assert [it[0] for it in seen] == [1, 3, 7] and len({it[1] for it in seen}) == 3


@finds("out-of-bounds")
def test_a_kernel_of_another_thread_under_the_cuda_key_is_checked():
    def negated(x):
        bump[(1,)](x, x, 128)
        return x.clone()

    library = torch.library.Library("aten", "IMPL")
    library.impl("neg", negated, "CUDA")
    worker = threading.Thread(target=lambda: torch.neg(zeros(100)))
    worker.start()
    worker.join()
    library._destroy()


def test_a_tensor_on_the_host_is_refused_but_an_array_is_taken():
    with pytest.raises(ValueError, match="cpu tensor"):
        bump[(1,)](torch.zeros(128), zeros(), 128)
    out = np.zeros(128, np.float32)
    bump[(1,)](zeros(), out, 128)
    assert (out == 1).all()


@triton.jit
def hang(flag):
    while tl.atomic_cas(flag, 1, 1) == 0:
        pass


@finds("deadlock")
@pytest.mark.parametrize("waits", [False, True])
def test_a_hang_ends_only_its_own_test(waits):
    hang[(1,)](zeros(1, dtype=torch.int32))
    if waits:
        torch.cuda.synchronize()


@finds("race")
def test_a_compiled_function_is_checked():
    @torch.compile(fullgraph=True)
    def place(out, index, rows):
        out[index] = rows * 2

    place(zeros(8, 128), torch.arange(8).cuda() % 7, torch.rand(8, 128, device="cuda"))


def test_tritons_own_launches_keep_their_names_after_that():
    x = zeros()
    torch.compile(lambda x: x.sin() + 1)(x)
    assert type(triton.runtime.driver.active).__module__.startswith("warpsift")
    bump[(1,)](x, x, 128)


def test_a_block_inside_has_its_own_target_and_reports():
    x = zeros()
    with warpsift.triton.simulate("gfx942") as simulation:
        bump[(1,)](x, x, 128)
    assert len(simulation.reports) == 1 and x.sum() == 128


def test_nvml_describes_the_same_device():
    library, handle = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p()
    text, major, minor = ctypes.create_string_buffer(96), ctypes.c_int(), ctypes.c_int()
    own = torch.cuda.get_device_properties(0)
    assert torch.cuda._raw_device_count_nvml() == 1
    assert torch.cuda._raw_device_uuid_nvml() == [f"GPU-{own.uuid}"]
    assert library.nvmlDeviceGetHandleByIndex_v2(1, ctypes.byref(handle)) == 2
    assert library.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(handle)) == 0
    library.nvmlDeviceGetName(handle, text, len(text))
    library.nvmlDeviceGetCudaComputeCapability(handle, ctypes.byref(major), ctypes.byref(minor))
    assert (text.value.decode(), major.value, minor.value) == (own.name, own.major, own.minor)
    assert library.nvmlDeviceGetTemperature(handle, 0, ctypes.byref(major)) == 3
