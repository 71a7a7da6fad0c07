"""Taking turns to copy the write-ahead log into the database.

SQLite before 3.51.3 can lose writes if a checkpoint starts on a log that is already copied, while another connection's
write starts the log anew: its "WAL-reset bug". By default every commit may checkpoint, so busy processes do just that.

Here only the holder of a lock may, and only after a write of its own, which nobody else can have copied. The others
never wait for that lock: they write without a checkpoint.
"""

import os
import sys
from io import FileIO
from typing import Final

LOG_BYTES: Final = 4_000_000
"""How long the log grows before a checkpoint, as by default. The file is cut back to this, so its size tells."""


class Log:
    """The write-ahead log, which stays the same file for as long as a connection to its database is open."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._file: FileIO | None = None
        self._turn: FileIO | None = None  # open only for the turn, since a forked child would keep its lock

    def take_turn(self) -> bool:
        """Say whether the next writes are to checkpoint. If so, the turn lasts until `close`."""
        try:
            # SQLite locks the other two files, and would lose those locks if one were closed here.
            self._file = file = self._file or FileIO(self._path)
            # After a `stat`, Linux gives the next write an exact time, which its fsync then has to store too.
            if file.seek(0, os.SEEK_END) <= LOG_BYTES:
                return False
            self._turn = FileIO(self._path)
        except OSError:
            return False
        if is_taken := _is_taken(self._turn.fileno()):
            self.close()
        return not is_taken

    def close(self) -> None:
        for file in filter(None, (self._file, self._turn)):
            file.close()
        self._file = self._turn = None


def _is_taken(descriptor: int) -> bool:
    """Try to lock the file. Where there are no such locks, the log must still not grow for ever."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return False
