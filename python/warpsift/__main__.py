"""The `warpsift` command."""

import os
import signal
import sys

from . import _native


def main() -> int:
    # Scripts run in this interpreter's environment, whichever `python3` is on the path.
    os.environ["WARPSIFT_PYTHON"] = sys.executable
    # The command hears Ctrl-C itself.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.command(["warpsift", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
