"""`tickonce web`."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import sleep
from typing import Annotated, Final

import typer

from tickonce import Scheduler
from tickonce.cli.output import plain, say
from tickonce.cli.target import targeted
from tickonce.values.signals import stop_signals

HOST: Final = "127.0.0.1"
PORT: Final = 8421
_PANEL: Final = "Dashboard"

Web = Annotated[bool, typer.Option("--web", help="Serve the dashboard too.", rich_help_panel=_PANEL)]
Host = Annotated[str, typer.Option("--host", metavar="HOST", help="The address to listen on.", rich_help_panel=_PANEL)]
Port = Annotated[
    int, typer.Option("--port", metavar="PORT", min=0, max=65535, help="0 picks a free one.", rich_help_panel=_PANEL)
]
RootPath = Annotated[
    str, typer.Option("--root-path", metavar="PATH", help="The prefix that a proxy gives it.", rich_help_panel=_PANEL)
]
ReadOnly = Annotated[bool, typer.Option("--read-only", help="Refuse every change.", rich_help_panel=_PANEL)]


@targeted
def web(
    scheduler: Scheduler, *, host: Host = HOST, port: Port = PORT, root_path: RootPath = "", read_only: ReadOnly = False
) -> None:
    """Serve the dashboard, without running any job.

    The link that it prints holds the access token, which TICKONCE_TOKEN sets.
    """
    scheduler.ping()
    with stop_signals() as stopped, dashboard(scheduler, host, port, read_only, root_path):
        while not stopped:
            sleep(0.1)


@contextmanager
def dashboard(scheduler: Scheduler, host: str, port: int, read_only: bool, root_path: str = "") -> Iterator[None]:
    from tickonce.web import serving

    with serving(scheduler, host=host, port=port, read_only=read_only, root_path=root_path) as server:
        say("Dashboard: ", plain(server.link, "bold cyan"))
        yield
