"""The `tickonce` command."""

from collections.abc import Sequence

from tickonce import Scheduler

__all__ = ["main"]


def main(argv: Sequence[str] | None = None, *, scheduler: Scheduler | None = None) -> int:
    """Run a command and return its exit status. Given a `scheduler`, commands need no app or URL."""
    from tickonce.cli.app import execute

    return execute(argv, scheduler)
