"""Finding one of the app's functions again in a child process."""

import os
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, Final, NamedTuple

from tickonce.errors import ConfigurationError, InvalidValue

SCRIPT: Final = ("__main__", "__mp_main__")  # a child imports the script under the name that multiprocessing uses


class Script(NamedTuple):
    """The worker's `__main__`."""

    path: str | None
    package: str | None


class Key(NamedTuple):
    module: str
    """The one whose import declares the function."""
    name: str
    what: str


class _Child:
    script: Script | None = None
    """Set only in a child process."""
    is_importing_script = False


child: Final = _Child()
declared: Final[dict[Key, Callable[..., Any]]] = {}
"""In a child, the functions that its imports have declared."""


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


def refuse_in_script(action: str) -> None:
    if child.is_importing_script:
        raise ConfigurationError(
            f"The script {action} while a child process imports it to find a handler. "
            "Put that code under `if __name__ == '__main__':`."
        )


def own_script() -> Script:
    main = sys.modules["__main__"]
    path = getattr(main, "__file__", None)
    return Script(os.path.abspath(path) if path and os.path.isfile(path) else None, main.__package__)
