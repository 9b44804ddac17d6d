"""The `warpsift` command, which runs a Python script in this interpreter and all else natively."""

import atexit
import os
import runpy
import signal
import sys
import time
import traceback

from . import _native

_BAD_INPUT = 2
_ECHO_SECONDS = 1.0


def main() -> int:
    words = sys.argv[1:]
    try:
        if words[:1] == ["run"] and (script := _native.script_of(words[1:])):
            return _run(script, flags=words[1:])
    except (_native.InputError, ImportError) as error:
        print(f"error: {error}", file=sys.stderr)
        return _BAD_INPUT
    # The command hears Ctrl-C itself.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.command(["warpsift", *words])


def _run(script: list[str], flags: list[str]) -> int:
    """What warpsift found comes before the script's own status."""
    if not os.path.isfile(script[0]):
        raise _native.InputError(f"cannot read {script[0]}: there is no such file")
    _ignore_echoed_interrupts()
    _native.continue_below_reaper()
    from .triton import Simulation

    with Simulation(flags, raises=False, echo=True, keeps_reports=False) as simulation:
        own_status = _execute(script)
    sys.stdout.flush()
    sys.stderr.write(simulation.summary())
    return simulation.finish() or own_status


def _ignore_echoed_interrupts() -> None:
    """One that is sent to the process group comes twice: directly, and passed on by our parent."""
    quiet_until = 0.0

    def interrupt(*_: object) -> None:
        nonlocal quiet_until
        if time.monotonic() >= quiet_until:
            quiet_until = time.monotonic() + _ECHO_SECONDS
            raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
        # Python drops its handlers as it ends.
        atexit.register(signal.signal, signal.SIGINT, signal.SIG_IGN)


def _execute(script: list[str]) -> int:
    """Runs a script as `python` would, and returns its exit status."""
    sys.argv = script
    path = os.path.abspath(script[0])
    sys.path[: 0 if sys.flags.safe_path else 1] = [os.path.dirname(os.path.realpath(path))]
    try:
        runpy.run_path(path, run_name="__main__")
    except SystemExit as request:
        if request.code is None or isinstance(request.code, int):
            return request.code or 0
        print(request.code, file=sys.stderr)
        return 1
    except BaseException as error:  # noqa: BLE001
        frames = error.__traceback__
        while frames is not None and frames.tb_frame.f_code.co_filename != path:
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        return 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
