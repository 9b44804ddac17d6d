"""Code that is written for torch on a GPU."""

import inspect

import pytest

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from warpsift import FindingsError
from warpsift.triton import simulate


@triton.jit
def accumulate(x, out, stride, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(out + at) + tl.load(x + at * stride))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int8])
def test_a_strided_view_of_a_cuda_tensor_is_updated_in_place(dtype):
    with simulate():
        x = torch.arange(64, device="cuda").reshape(32, 2).to(dtype)
        out = torch.ones(2, 32, dtype=dtype, device=x.device)
        accumulate[(1,)](x[:, 1], out[1], 2, 32)
        torch.cuda.synchronize()
        torch.testing.assert_close(out, torch.stack([torch.ones_like(out[0]), 1 + x[:, 1]]))


def test_accumulating_into_an_empty_tensor_is_found_unless_torch_wrote_it():
    with simulate(raises=False) as simulation:
        x, out = torch.ones(32, device="cuda"), torch.empty(2, 32, device="cuda")
        out[0].zero_()
        accumulate[(1,)](x, out[0], 1, 32)
        assert not simulation.findings
        accumulate[(1,)](x, out[1], 1, 32)
    assert [found.kind for found in simulation.findings] == ["uninitialised"]


def test_an_unwritten_half_is_found_beside_a_written_one():
    with simulate(raises=False) as simulation:
        x, out = torch.ones(32, device="cuda").half(), torch.empty(32, dtype=torch.half)
        out[:31] = 0
        accumulate[(1,)](x, out, 1, 32)
    assert [found.kind for found in simulation.findings] == ["uninitialised"]


def test_a_copy_on_the_device_keeps_its_unwritten_elements():
    with simulate(raises=False) as simulation:
        x, out = torch.ones(32, device="cuda"), torch.empty(32, 2, device="cuda")
        accumulate[(1,)](x, out[:, 0].contiguous(), 1, 32)
    assert [found.kind for found in simulation.findings] == ["uninitialised"]


@pytest.mark.parametrize("read", [torch.sum, torch.Tensor.cpu, torch.Tensor.tolist])
def test_unwritten_elements_that_torch_reads_are_a_note(read):
    def run(rows, **options):
        with simulate(**options):
            out = torch.empty(2, 32, device="cuda")
            out[0].copy_(torch.ones_like(out[1]))
            read(out[:rows])

    run(2)
    run(1, strict=True)
    with pytest.raises(FindingsError, match="reads 32 unwritten elements"):
        run(2, strict=True)


def test_a_move_between_devices_copies_and_a_move_to_the_same_device_does_not():
    with simulate():
        host = torch.zeros(32)
        out = host.cuda()
        before = out.cpu()
        accumulate[(1,)](torch.ones(32).to("cuda:0", torch.float32), out.to("cuda"), 1, 32)
        assert (host.sum(), before.sum(), out.sum()) == (0, 0, 32)


def test_torch_is_a_rocm_build_only_on_an_amd_target():
    outside = torch.version.cuda
    with simulate("gfx942"):
        assert torch.version.hip and torch.version.cuda is None
        with simulate("sm_80"):
            assert (torch.version.hip, torch.version.cuda) == (None, outside)
    assert (torch.version.hip, torch.version.cuda) == (None, outside)


def test_the_program_sees_a_gpu_of_its_target_only_inside_a_simulation():
    outside = torch.cuda.is_available()
    with simulate("sm_80"):
        torch.manual_seed(0)
        assert torch.cuda.is_available() and torch.cuda.get_device_capability() == (8, 0)
        assert torch.cuda.get_device_properties("cuda").multi_processor_count == 108
        generator = torch.Generator(device="cuda").manual_seed(1)
        with torch.device("cuda"):
            x = torch.randn(4, generator=generator)
        assert x.is_cuda and x.device == triton.runtime.driver.active.get_active_torch_device()
        assert torch.nn.Linear(4, 2).to("cuda")(x).shape == (2,)
        assert triton.testing.do_bench(lambda: torch.rand(10**5), warmup=1, rep=1) > 0
    assert torch.cuda.is_available() == outside == x.is_cuda


class Identity(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        assert gradient.is_cuda
        out = torch.zeros(32, device="cuda")
        accumulate[(1,)](gradient, out, gradient.stride(0), 32)
        return out


def test_a_backward_pass_is_checked():
    with simulate() as simulation:
        x = torch.randn(32, device="cuda", requires_grad=True)
        Identity.apply(x).sum().backward()
        assert (x.grad == 1).all() and len(simulation.reports) == 1


def test_a_custom_operator_for_cuda_is_checked():
    with simulate() as simulation:

        @torch.library.custom_op("tests::copy", mutates_args=(), device_types="cuda")
        def copy(x: torch.Tensor) -> torch.Tensor:
            assert x.is_cuda and torch.empty(0, device="cuda").numel() == 0
            out = torch.zeros(32, device="cuda")
            accumulate[(1,)](x, out, 1, 32)
            return out

        assert copy(torch.ones(32, device="cuda")).sum() == 32 and len(simulation.reports) == 1


@triton.jit
def first_tile(described, table):
    out = tl.load(table).to(tl.pointer_type(tl.float16))
    tl.store(out + tl.arange(0, 8)[:, None] * 32 + tl.arange(0, 32), described.load([0, 0]))


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
def test_a_descriptor_of_a_view_and_an_address_from_before_the_simulation(target):
    x, out = torch.randn(8, 64).half(), torch.ones(8, 32).half()
    table = torch.tensor([out.data_ptr()])
    with simulate(target):
        first_tile[(1,)](TensorDescriptor.from_tensor(x[1:, 8:32], [8, 32]), table)
    assert torch.equal(out, torch.nn.functional.pad(x[1:, 8:32], (0, 8, 0, 1)))


@triton.jit
def stamp(image, stride):
    tl.store(image + 2 * stride + 1, tl.program_id(1).to(tl.float16) + 0.5)


def test_a_report_has_coordinates_program_ids_typed_values_and_the_allocation():
    with simulate(raises=False) as simulation:
        whole = torch.zeros(8, 6, dtype=torch.float16, device="cuda")
        line = inspect.currentframe().f_lineno - 1
        stamp[(1, 2)](whole[1:, 2:], 6)
    text = str(simulation.reports[0])
    for part in ["`image[2, 1]`", "program_id (0, 1)", "0.5 instead of 1.5", f"torch.py:{line}"]:
        assert part in text
