"""Run by its path, with no site packages, so that it takes little memory. It imports nothing of tickonce's.

Its arguments are the board's descriptor, the seconds of silence to act on, and the helper's command.
"""

import os
import select
import sys
import time


def watch(board: int, silence: float, helper: list[str]) -> int:
    """Return once the worker has died, which closes the standard input; or with the status of a failed helper."""
    while not select.select([0], [], [], silence / 4)[0]:
        pulse = memoryview(os.pread(board, 8, 0)).cast("d")[0]
        if time.monotonic() - pulse > silence:
            _, status = os.waitpid(os.posix_spawn(helper[0], helper, os.environ), 0)
            if status:
                return 1
    return 0


if __name__ == "__main__":
    sys.exit(watch(int(sys.argv[1]), float(sys.argv[2]), sys.argv[3:]))
