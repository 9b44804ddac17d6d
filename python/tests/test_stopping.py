"""However `warpsift run script.py` ends, it leaves no process."""

import os
import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the reaper")

# Both children keep stdout, so it ends only when they have.
SCRIPT = """
import subprocess, sys

subprocess.Popen(["sleep", "600"])
subprocess.run("setsid env -i sleep 600 &", shell=True)
print("started", flush=True)
sys.exit(int(input()))
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "warpsift", "run", "script.py"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)

    def hear_interrupts():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        command,
        cwd=tmp_path,
        text=True,
        process_group=0,
        preexec_fn=hear_interrupts,  # noqa: PLW1509
        **pipes,
    ) as started:
        assert started.stdout.readline() == "started\n"
        yield started


@pytest.mark.parametrize(
    ("send", "number", "status"),
    [
        (os.kill, signal.SIGKILL, -signal.SIGKILL),
        (os.killpg, signal.SIGKILL, -signal.SIGKILL),
        (os.kill, signal.SIGTERM, 3),
        (os.kill, signal.SIGINT, 3),
        (os.killpg, signal.SIGINT, 3),
    ],
)
def test_a_signal_stops_the_script_and_leaves_nothing(run, send, number, status):
    send(run.pid, number)
    assert run.wait(timeout=60) == status
    _, errors = run.communicate(timeout=60)
    assert ("no launch was checked" in errors) == (status > 0)


def test_a_script_that_ends_keeps_its_input_and_status_but_no_descendant(run):
    run.communicate("7\n", timeout=60)
    assert run.returncode == 7
