"""Who is measured."""

import sys
from pathlib import Path
from typing import Any, Final

from msgspec import Struct

NATIVE_STORES: Final = ("postgres", "redis", "sqlite")
STORES: Final = (*NATIVE_STORES, "mysql", "mongodb")

OURS: Final = "tickonce"
DEFAULTS: Final = "tickonce, defaults"
JOSK: Final = "josk, 5.0"
"""Its name says which release package.json installs, since release 6 is several times as fast."""

APSCHEDULER4: Final = Path(sys.prefix, "apscheduler4")
"""Where `install` puts it."""

RELEASES: Final = Path(sys.prefix, "releases")
"""Where `install` puts the source of each earlier release of tickonce."""


class Contender(Struct, frozen=True):
    """A scheduler on a store, with its settings."""

    name: str
    """The name of its adapter, and after a comma, whatever tells it from its siblings."""
    store: str
    tuned: bool = True
    threads: bool = False
    """Whether the handler is a plain function on a thread, and not a coroutine."""
    runs: int = 10_000
    """The size of its bursts. A slow peer gets fewer runs, as only the rate is compared."""
    options: dict[str, Any] = {}
    """Read by its adapter."""

    @property
    def adapter(self) -> str:
        return self.name.partition(",")[0]


def ours(name: str = OURS, stores: tuple[str, ...] = NATIVE_STORES, **fields: Any) -> list[Contender]:
    """tickonce on each of these stores."""
    return [Contender(name, store, **fields) for store in stores]
