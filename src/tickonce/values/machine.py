"""Which other processes this one can start."""

import os
import sys
from pathlib import Path


def obstacle_to_processes(*, of_python: bool) -> str | None:
    """Say why a worker here cannot start processes that end with it, if it cannot."""
    if not hasattr(os, "killpg"):
        return "needs process groups, which this system lacks. Run it on Linux or macOS."
    if of_python and getattr(sys, "frozen", False):
        return "needs a Python interpreter to start, which a bundled app lacks. Run it from a virtual environment."
    return None


def python_executable() -> str:
    """In an embedding server such as uWSGI, `sys.executable` is that server."""
    if Path(sys.executable or "").name.lower().startswith(("python", "pypy")):
        return sys.executable
    return str(Path(sys.exec_prefix, "bin", f"python{sys.version_info.major}.{sys.version_info.minor}"))
