"""Finding one of the app's functions again in a child process."""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from tickonce.errors import InvalidValue
from tickonce.registry.children import SCRIPT, Key, child, declared


class Portable:
    """A function, with the line whose import has declared it, if an import did.

    A child finds it by its name. One that has none, such as a `when=lambda`, is declared again by the same import.
    """

    def __init__(self, function: Callable[..., Any], what: str) -> None:
        self._function, self._what = function, what
        frame: FrameType | None = sys._getframe(1)  # noqa: SLF001
        while frame is not None and frame.f_code.co_name != "<module>":
            frame = frame.f_back
        module = frame.f_globals.get("__name__", "") if frame else ""
        self._line: int = frame.f_lineno if frame else 0
        self._key = Key("__main__" if module in SCRIPT else module, getattr(function, "__qualname__", ""), what)
        if child.script is not None:
            declared[self._key] = function

    def pack(self) -> bytes:
        """Raise `InvalidValue` if a child could not find it."""
        from tickonce.registry import pickling

        if (packed := pickling.pack(self._function, self._key, self._line)) is None:
            raise self.unreachable()
        return packed

    def unreachable(self) -> InvalidValue:
        return InvalidValue(
            f"{self._what} cannot be imported by a child process, as isolation='process' needs. Define it with `def` "
            "at the top level of a module or script file, outside any `if __name__ == '__main__'`."
        )
