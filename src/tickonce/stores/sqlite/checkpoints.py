"""Taking turns to copy the write-ahead log into the database.

SQLite before 3.51.3 can lose writes if a checkpoint starts on a log that is already copied, while another connection's
write starts the log anew: its "WAL-reset bug". By default every commit may checkpoint, so busy processes do just that.

Here only the holder of a lock may, and only after a write of its own, which nobody else can have copied. The others
never wait for that lock: they write without a checkpoint.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Final

LOG_BYTES: Final = 4_000_000
"""How long the log grows before a checkpoint, as by default. The file is cut back to this, so its size tells."""


@contextmanager
def checkpoint_turn(log: str) -> Iterator[bool]:
    """Say whether the writes in the block are to checkpoint."""
    descriptor, is_ours = None, False
    try:
        with suppress(OSError):
            if os.stat(log).st_size > LOG_BYTES:
                # SQLite locks the other two files, and would lose those locks if one were closed here.
                descriptor = os.open(log, os.O_RDONLY)
                is_ours = not _is_taken(descriptor)
        yield is_ours
    finally:
        if descriptor is not None:
            os.close(descriptor)


def _is_taken(descriptor: int) -> bool:
    """Try to lock the file. Where there are no such locks, the log must still not grow for ever."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return False
