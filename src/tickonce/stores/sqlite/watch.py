"""Sleeping until a file is written, where Linux can tell. Waking 50 times a second to look costs 0.6% of a core."""

import os
import sys
from io import FileIO
from typing import Final

from tickonce.stores.pool import is_ready

_MODIFIED_OR_DELETED: Final = 0x2 | 0x400


class Watch:
    def __init__(self, path: str) -> None:
        self._path = os.fsencode(path)
        self._events: FileIO | None = None
        if sys.platform == "linux":
            from ctypes import CDLL

            self._libc = CDLL(None)
            if (descriptor := self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)) >= 0:  # a user has only so many
                self._events = FileIO(descriptor)

    def start(self) -> bool:
        """Forget earlier writes, and say whether later ones will be noticed. The file may be a new one each time."""
        if self._events is None:
            return False
        self._events.read()
        return bool(self._libc.inotify_add_watch(self._events.fileno(), self._path, _MODIFIED_OR_DELETED) >= 0)

    def wait(self, timeout: float) -> None:
        assert self._events is not None
        is_ready(self._events.fileno(), timeout)

    def close(self) -> None:
        if self._events is not None:
            self._events.close()
