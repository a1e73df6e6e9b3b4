"""The kiln command, which is a program inside this package."""

import os
import signal
import sys

from kiln._engine import PACKAGE, nvrtc_setting


def main() -> None:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execve(PACKAGE / "bin" / "kiln", ["kiln", *sys.argv[1:]], os.environ | {"KILN_NVRTC": nvrtc_setting()})


if __name__ == "__main__":
    main()
