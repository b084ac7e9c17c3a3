"""The `warpglass` command: this process becomes the native program."""

import os
import signal
import sys

from ._program import PROGRAM


def main() -> None:
    # Python ignores these, and a recorded program would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    os.execv(PROGRAM, ["warpglass", *sys.argv[1:]])


if __name__ == "__main__":
    main()
