"""What a child process knows of its own importing of the app. In a worker, `child.script` is None."""

import os
import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Final, NamedTuple

from tickonce.errors import ConfigurationError

SCRIPT: Final = ("__main__", "__mp_main__")  # a child imports the script under the name that multiprocessing uses


class Script(NamedTuple):
    """The worker's `__main__`."""

    path: str | None
    module: str | None
    """Its name, if it was started with `python -m`."""


class Key(NamedTuple):
    module: str
    """The one whose import declares the function."""
    name: str
    what: str


class _Child:
    script: Script | None = None
    """Set only in a child process."""
    is_importing_script = False
    stores: dict[str, Callable[[], Any]] = {}  # noqa: RUF012 (there is one)
    """For a job, what opens its worker's store."""


child: Final = _Child()
declared: Final[dict[Key, Callable[..., Any]]] = {}
"""In a child, the functions that its imports have declared."""


run_variables: Final[ContextVar[tuple[tuple[str, str], ...]]] = ContextVar("run_variables", default=())
"""In a worker: what a wrapper adds to the environment of its run's child process or command."""


def refuse_in_script(action: str) -> None:
    if child.is_importing_script:
        raise ConfigurationError(
            f"The script {action} while a child process imports it to find a handler. "
            "Put that code under `if __name__ == '__main__':`."
        )


def own_script() -> Script:
    """While multiprocessing imports the script in a new process, it has only the second of its names."""
    for name in SCRIPT:
        main = sys.modules.get(name)
        if main is not None and os.path.isfile(path := getattr(main, "__file__", None) or ""):
            return Script(os.path.abspath(path), main.__spec__.name if main.__spec__ else None)
    return Script(None, None)
