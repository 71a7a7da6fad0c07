"""Setting the store's clock, and nothing else's.

PostgreSQL, Redis and SQLite read the time with `gettimeofday`, and Python does not. So a library that shifts only that
call can also be loaded into SQLite's workers, whose journal still has the true time.
"""

import struct
import subprocess
from pathlib import Path
from typing import Final

from tests.servers.base import require

CAN_BE_SET: Final = ("sqlite", "postgres", "redis")


class StoreClock:
    """It holds for the processes that are started with `environment`."""

    def __init__(self, directory: Path) -> None:
        self._offset, library = directory / "clock-offset", directory / "clock.so"
        self._offset.write_bytes(bytes(8))
        source = Path(__file__).with_suffix(".c")
        subprocess.run([require("cc"), "-shared", "-fPIC", "-o", library, source], check=True)
        self.environment = {"LD_PRELOAD": str(library), "CLOCK_OFFSET": str(self._offset)}

    def set(self, offset: float) -> None:
        """Put it this many milliseconds ahead of the true time."""
        with self._offset.open("r+b", buffering=0) as file:
            file.write(struct.pack("q", round(offset * 1000)))
