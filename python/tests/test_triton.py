"""Triton's launches, on NumPy arrays."""

import json

import numpy as np
import pytest

import warpsift

triton = pytest.importorskip("triton")
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from warpsift.triton import asarray, simulate

TARGETS = ["sm_90", "gfx942"]
VERSION = tuple(map(int, triton.__version__.split(".")[:2]))


@triton.jit
def scale(x, out, factor, step, BLOCK: tl.constexpr):
    at = tl.program_id(0) * step + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at) * factor + tl.program_id(0))


def floats(count=256):
    return np.arange(count, dtype=np.float32)


def kinds(simulation):
    return {(found.kind, found.hazard) for found in simulation.findings}


@pytest.mark.parametrize("target", TARGETS)
def test_overlapping_programs_race_at_the_python_line(target):
    out = np.zeros(256, np.float32)
    with simulate(target) as simulation:
        scale[(2,)](floats(), out, 0.5, 128, 128)
        scale[(0,)](floats(), out, 0.5, 128, 128)
    assert (out == floats() / 2 + np.repeat([0, 1], 128)).all()
    assert [report.verdict for report in simulation.reports] == ["clean"]

    with pytest.raises(warpsift.FindingsError, match="error.race") as raised, simulate(target):
        scale[(2,)](floats(), out, 0.5, 64, 128)
    access = raised.value.reports[0].findings[0].accesses[0]
    assert __file__.endswith(access.file)
    assert access.line == scale.fn.__code__.co_firstlineno + 3


def test_aliased_views_race_and_disjoint_ones_do_not():
    whole = floats(512)
    with simulate(raises=False) as simulation:
        scale[(2,)](whole[:256], whole[256:], 1.0, 128, 128)
        scale[(2,)](whole[:256], whole[128:], 1.0, 128, 128)
    assert [report.is_clean for report in simulation.reports] == [True, False]


def test_a_failed_assertion_of_the_caller_gains_the_finding():
    with pytest.raises(ZeroDivisionError) as raised, simulate():
        scale[(2,)](floats(), floats(), 0.5, 64, 128)
        raise ZeroDivisionError
    assert "error[race]" in raised.value.__notes__[0]


def test_every_configuration_of_an_autotuner_is_checked_in_each_simulation():
    configurations = [triton.Config({"BLOCK": block}) for block in (64, 128)]
    tuned = triton.autotune(configurations, key=[], do_bench=lambda *_, **__: 1 / 0)(scale)
    for target in [*TARGETS, TARGETS[0]]:
        with simulate(target, raises=False) as simulation:
            tuned[(2,)](floats(), floats(), 0.5, 64)
        verdicts = [(report.case.split()[1], report.is_clean) for report in simulation.reports]
        assert verdicts == [("BLOCK=64", True), ("BLOCK=128", False), ("BLOCK=64", True)]
    assert tuned.cache == {} and tuned.best_config is configurations[0]


@pytest.mark.parametrize(
    ("options", "blocks"), [({}, [1, 4, 16, 128]), ({"autotune": "all"}, [1, 2, 4, 8, 16, 32, 128])]
)
def test_autotuning_takes_a_few_from_the_first_to_the_last_unless_asked(options, blocks):
    configurations = [triton.Config({"BLOCK": block}) for block in (1, 2, 4, 8, 16, 32, 128)]
    with simulate(**options) as simulation:
        triton.autotune(configurations, key=[])(scale)[(1,)](floats(), floats(), 0.5, 64)
    tried = [report.case.split()[1] for report in simulation.reports[:-1]]
    assert tried == [f"BLOCK={block}" for block in blocks]
    assert json.loads(simulation.checker.tally())["left_out"] == 7 - len(blocks)


def test_a_clean_launch_can_be_saved_on_request(tmp_path):
    with simulate(save_clean=True, save_launch=tmp_path / "all") as simulation:
        scale[(2,)](floats(), floats(), 0.5, 128, 128)
    simulation.reports[0].save(tmp_path / "one")
    assert all(warpsift.check(tmp_path / it / "launch.toml") for it in ["one", "all/launch-1"])


@triton.jit
def ticket_then_sums(counter, x, out):
    columns = tl.arange(0, 64)
    tile = tl.load(x + tl.arange(0, 16)[:, None] * 64 + columns)
    ticket = tl.atomic_add(counter, 1, sem="relaxed")
    tl.store(out + columns, tl.sum(tile, 0) + ticket)


def test_a_cluster_reuses_its_scratch_too_early_before_triton_3_9():
    counter, x = np.array([1000], np.int32), np.ones((16, 64), np.int32)
    out = np.zeros(64, np.int32)
    with simulate(raises=False) as simulation:
        ticket_then_sums[(1,)](counter, x, out, num_ctas=2)
    if VERSION < (3, 9):
        assert ("race", "WAR") in kinds(simulation)
    else:
        assert not kinds(simulation) and (out == 1016).all()


@triton.jit
def locked_count(lock, totals, IS_FENCED: tl.constexpr):
    at = totals + tl.arange(0, 256)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    if IS_FENCED:
        tl.debug_barrier()
    tl.store(at, tl.load(at) + 1)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


@pytest.mark.skipif(VERSION != (3, 9), reason="this is how Triton 3.9 lowers an acquire")
@pytest.mark.parametrize("is_fenced", [False, True])
def test_on_amd_an_acquire_needs_a_barrier_to_reach_the_other_waves(is_fenced):
    with simulate("gfx942", raises=False) as simulation:
        locked_count[(2,)](np.zeros(1, np.int32), floats(), is_fenced)
    assert {found.kind for found in simulation.findings} == (set() if is_fenced else {"race"})


@gluon.jit
def through_shared(x, out):
    layout: gl.constexpr = gl.BlockedLayout([1], [32], [4], [0])
    other: gl.constexpr = gl.BlockedLayout([2], [32], [4], [0])
    plain: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, [0])
    staged = gl.allocate_shared_memory(
        gl.float32, [256], plain, gl.load(x + gl.arange(0, 256, layout))
    )
    gl.store(out + 255 - gl.arange(0, 256, other), staged.load(other))


def test_a_gluon_kernel_runs():
    out = np.zeros(256, np.float32)
    with simulate():
        through_shared[(1,)](floats(), out)
    assert (out == floats()[::-1]).all()


@triton.jit
def odd_arguments(pair, absent, flag, half: tl.float16, wide: tl.float64, large):
    tl.static_assert(absent is None)
    tl.store(pair[0], tl.where(flag, half + wide + pair[1] + large // 2**38, 0))


@pytest.mark.parametrize("target", TARGETS)
def test_tuples_and_scalars_of_each_type_arrive(target):
    out = np.zeros(1, np.float64)
    with simulate(target):
        odd_arguments[(1,)]((out, -7), None, True, 1.5, 2.0**-30, 2**40, num_warps=1)
    assert out[0] == 1.5 + 2.0**-30 - 7 + 4


@triton.jit
def complain(value):
    tl.device_print("value", value)
    tl.device_assert(value < 0, "too large")


def test_a_kernel_prints_and_its_assertion_is_a_finding(capsys):
    with simulate(raises=False) as simulation:
        complain[(1,)](77, num_warps=1, debug=True)
    assert "value: 77" in capsys.readouterr().out
    assert kinds(simulation) == {("assertion", None)}


@triton.jit
def copy_through(direct, table, out):
    at = tl.arange(0, 256)
    indirect = tl.load(table).to(tl.pointer_type(tl.float32))
    tl.store(out + at, tl.load(direct + at) + tl.load(indirect + at))


@pytest.mark.parametrize("target", TARGETS)
def test_an_address_in_a_table_reaches_its_array_and_no_further(target):
    x, out = asarray(floats()), floats()
    with simulate(target, raises=False) as simulation:
        copy_through[(1,)](x, np.array([x.data_ptr()]), out)
        assert not kinds(simulation) and (out == 2 * floats()).all()
        copy_through[(1,)](x, np.array([x.data_ptr() + 4]), out)
    assert kinds(simulation) == {("out-of-bounds", None)}


def test_triton_is_left_as_it_was():
    with simulate():
        with simulate("gfx942"):
            assert triton.runtime.driver.active.get_current_target().arch == "gfx942"
        assert triton.runtime.driver.active.get_current_target().arch == 90
    assert triton.runtime.JITFunction.run.__module__ == "triton.runtime.jit"
    assert "warpsift" not in type(triton.runtime.driver._active).__module__


@triton.jit
def add_one_by_descriptors(x, out, tiles, SIDE: tl.constexpr, STAGES: tl.constexpr):
    for tile in tl.range(0, tiles, num_stages=STAGES):
        at = tile * SIDE * SIDE
        source = tl.make_tensor_descriptor(x + at, [SIDE, SIDE], [SIDE, 1], [SIDE, SIDE])
        target = tl.make_tensor_descriptor(out + at, [SIDE, SIDE], [SIDE, 1], [SIDE, SIDE])
        target.store([0, 0], source.load([0, 0]) + 1)


@pytest.mark.parametrize("stages", [1, 3])
def test_descriptors_that_a_loop_rewrites_are_clean(stages):
    x = floats(7 * 32 * 32)
    out = np.zeros_like(x)
    with simulate("sm_90"):
        add_one_by_descriptors[(1,)](x, out, 7, 32, stages)
    assert (out == x + 1).all()
