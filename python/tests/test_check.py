"""`warpsift.check`, which needs neither Triton nor torch."""

import json
import os
import signal
import threading

import numpy as np
import pytest

import warpsift

#: Thread i copies `source[i]` to `destination[i * step]`.
COPY = """
.version 8.0
.target sm_80
.address_size 64
.visible .entry copy(.param .u64 source, .param .u64 destination, .param .u32 step) {
    .reg .b32 %thread, %step, %value;
    .reg .b64 %from, %to;
    ld.param.u64 %from, [source];
    ld.param.u64 %to, [destination];
    ld.param.u32 %step, [step];
    mov.u32 %thread, %tid.x;
    mad.wide.u32 %from, %thread, 4, %from;
    mul.lo.u32 %step, %step, %thread;
    mad.wide.s32 %to, %step, 4, %to;
    ld.global.u32 %value, [%from];
    st.global.u32 [%to], %value;
    ret;
}
"""

FOREVER = """
.version 8.0
.target sm_80
.address_size 64
.visible .entry forever(.param .u64 count) {
    .reg .b64 %count;
    ld.param.u64 %count, [count];
again:
    red.global.add.u32 [%count], 1;
    bra again;
}
"""

STORE = """
target triple = "amdgcn-amd-amdhsa"
define amdgpu_kernel void @store(ptr addrspace(1) %out, float %value) {
  store float %value, ptr addrspace(1) %out
  ret void
}
"""


def numbers(count=64):
    return np.arange(count, dtype=np.int32)


def copy(source, destination, step=1, **options):
    return warpsift.check(COPY, source, destination, step, grid=1, block=64, **options)


def test_results_land_in_the_array_and_a_race_is_reported():
    out = np.zeros(64, np.int32)
    report = copy(numbers(), out)
    assert report and (report.verdict, report.coverage) == ("clean", "all")
    assert (out == numbers()).all()

    report = copy(numbers(), out, step=0)
    (race,) = report.findings
    assert not report and (race.kind, race.hazard, race.space) == ("race", "WAW", "global")
    assert [access.line for access in race.accesses] == [16, 16]
    assert "error[race]" in str(report) and "warpsift replay" not in str(report)


def test_views_of_one_array_alias():
    whole = numbers(128)
    assert copy(whole[64:], whole[:64])
    assert (whole[:64] == numbers(128)[64:]).all()
    assert [found.kind for found in copy(whole[1:], whole).findings] == ["race"]


def test_arrays_over_one_block_of_memory_alias_too():
    memory = bytearray(numbers(128).tobytes())
    first, second = (np.frombuffer(memory, np.int32, 64, 4 * start) for start in (0, 32))
    assert [found.kind for found in copy(first, second).findings] == ["race"]


def test_a_view_may_be_strided_or_reversed_but_its_allocation_ends():
    whole = np.zeros(128, np.int32)
    assert copy(numbers(), whole[::-2], step=-2)
    assert (whole[::-2] == numbers()).all() and not whole[::2].any()
    assert [found.kind for found in copy(numbers(), whole[2:], step=2).findings] == [
        "out-of-bounds"
    ]


def test_a_read_only_array_can_be_read_and_not_written():
    fixed = np.frombuffer(numbers().tobytes(), np.int32)
    assert copy(fixed, np.zeros(64, np.int32))
    with pytest.raises(warpsift.InputError, match="read-only"):
        copy(np.zeros(64, np.int32), fixed)


def test_llvm_ir_runs():
    out = np.zeros(1, np.float32)
    assert warpsift.check(STORE, out, 2.5, grid=1, block=1, target="gfx942")
    assert out[0] == 2.5


def test_a_scenario_gives_the_report_of_the_command(python):
    reports = warpsift.check_all("triton-11401")
    command = python("warpsift", "check", "triton-11401", "--format=json")
    assert command.returncode == 1
    assert "".join(report.to_json() for report in reports) == command.stdout
    racy = next(report for report in reports if not report)
    text = python("warpsift", "check", "triton-11401", "--case", racy.case).stdout
    assert f"{warpsift.check('triton-11401', case=racy.case)}\n" == text
    with pytest.raises(warpsift.InputError, match="several cases"):
        warpsift.check("triton-11401")


def test_a_saved_launch_reproduces_the_finding_and_takes_other_arrays(python, tmp_path):
    report = copy(numbers(), np.zeros(64, np.int32), step=0)
    report.save(tmp_path / "racy")
    again = json.loads(python("warpsift", "check", "racy/launch.toml", "--format=json").stdout)
    assert again["findings"][0]["witness"] == report.findings[0].witness
    with pytest.raises(warpsift.InputError, match="already exists"):
        report.save(tmp_path / "racy")

    copy(numbers(), np.zeros(64, np.int32)).save(tmp_path / "clean")
    out = np.zeros(64, np.int32)
    assert warpsift.check(tmp_path / "clean/launch.toml", buffers={"arg0": -numbers(), "arg1": out})
    assert (out == -numbers()).all()


def test_a_notebook_shows_source_as_text():
    hostile = COPY.replace("%value;\n    ret", "%value; // <img src=x>\n    ret")
    report = warpsift.check(hostile, numbers(), numbers(), 0, grid=1, block=64)
    assert "img src" in report.to_html() and "<img" not in report.to_html()
    assert report._repr_html_().startswith("<iframe")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "sm_9O"}, "sm_9"),
        ({"allow": "equal-store"}, "equal-stores"),
        ({"kernel": "cpy"}, "did you mean `copy`"),
        ({"cluster": (1, 1, 1, 1)}, "one to three"),
        ({"shared_bytes": 1 << 30}, "shared memory"),
    ],
)
def test_bad_input_is_an_error(options, message):
    with pytest.raises(warpsift.InputError, match=message):
        copy(numbers(), numbers(), **options)


def forever(**options):
    return warpsift.check(FOREVER, numbers(), grid=1, block=1, step_limit=2**62, **options)


def test_a_time_limit_is_not_clean():
    report = forever(time_limit=0.05)
    assert not report and report.verdict == "inconclusive"


def test_another_thread_can_run_and_ctrl_c_stops_a_check():
    # A shell starts its background jobs with the signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        forever()
