"""The list of commands, and what becomes of their errors."""

import io
import re
import sys
from collections.abc import Sequence
from importlib import import_module
from itertools import pairwise
from typing import Annotated, Final

import typer

from tickonce import Scheduler, TickonceError, __version__
from tickonce.cli.output import complain, say
from tickonce.stores.urls import redact

COMMANDS: Final = {
    "demo": ("Run", "demo.demo"),
    "run": ("Run", "run.run"),
    "web": ("Run", "web.web"),
    "migrate": ("Run", "migrate.migrate"),
    "list": ("Look", "listings.list_jobs"),
    "schedules": ("Look", "listings.schedules"),
    "history": ("Look", "history.history"),
    "show": ("Look", "show.show"),
    "workers": ("Look", "listings.workers"),
    "why": ("Look", "show.why"),
    "check": ("Look", "check.check"),
    "coverage": ("Look", "proof.coverage"),
    "stats": ("Look", "proof.stats"),
    "audit": ("Look", "history.audit"),
    "trigger": ("Step in", "controls.trigger"),
    "pause": ("Step in", "pauses.pause"),
    "resume": ("Step in", "pauses.resume"),
    "retry": ("Step in", "failures.retry"),
    "dismiss": ("Step in", "failures.dismiss"),
    "abort": ("Step in", "controls.abort"),
    "backfill": ("Step in", "backfill.backfill"),
    "reschedule": ("Step in", "reschedule.reschedule"),
    "remove": ("Step in", "controls.remove"),
    "export": ("Move", "moves.export"),
    "import": ("Move", "moves.import_"),
    "rename": ("Move", "moves.rename"),
    "call": ("Write", "call.call"),
    "explain": ("Write", "explain.explain"),
    "new": ("Write", "new.new"),
}
"""Each command's place in the help, and its function."""

_LIKELY_MEANT: Final = {
    "status": "list",
    "jobs": "list",
    "log": "history",
    "logs": "history",
    "runs": "history",
    "ps": "workers",
    "worker": "run",
    "start": "run",
    "dashboard": "web",
    "stop": "pause",
    "unpause": "resume",
    "cancel": "abort",
    "kill": "abort",
    "delete": "remove",
    "rm": "remove",
    "dump": "export",
    "restore": "import",
    "mv": "rename",
}
"""What other tools call these commands."""

_WHERE: Final = ("--app", "--url", "--namespace")


def _print_version(asked: bool) -> None:
    if asked:
        say(f"tickonce {__version__}")
        raise typer.Exit


def _overview(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Scheduled work for apps with many replicas: each tick runs on one of them.

    New here? Try: tickonce demo
    """


def _build(asked: str) -> typer.Typer:
    """Load only the command that is asked for, if it is one, so that it starts quickly."""
    app = typer.Typer(
        callback=_overview,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode="rich",
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in [asked] if asked in COMMANDS else COMMANDS:
        panel, path = COMMANDS[name]
        module_name, _, function = path.partition(".")
        module = import_module(f"tickonce.cli.{module_name}")
        app.command(name, rich_help_panel=panel, cls=getattr(module, "Command", None))(getattr(module, function))
    return app


def _without_stray_passwords(words: Sequence[str]) -> list[str]:
    """A URL that is no option's value can only end up quoted in an error."""
    return [
        redact(word) if re.match(r"[\w+]+://", word) and not before.startswith("-") else word
        for before, word in pairwise(["", *words])
    ]


def _command_first(words: list[str]) -> list[str]:
    """Let the options that name the store come before the command, as they would in a shell alias."""
    at = 0
    while at < len(words) and words[at].partition("=")[0] in _WHERE:
        at += 1 if "=" in words[at] else 2
    return [*words[at : at + 1], *words[:at], *words[at + 1 :]]


def execute(argv: Sequence[str] | None, scheduler: Scheduler | None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Lines reach a pipe or a container's log as they are written, whatever its encoding.
        sys.stdout.reconfigure(line_buffering=True, errors="replace")
    words = _command_first(_without_stray_passwords(sys.argv[1:] if argv is None else argv))
    asked = next(iter(words), "")
    if asked in _LIKELY_MEANT:
        complain(f"Error: No such command {asked!r}. Did you mean {_LIKELY_MEANT[asked]!r}?")
        return 2
    try:
        _build(asked)(words, prog_name="tickonce", obj=scheduler)
    except (TickonceError, OSError) as error:
        complain(f"Error: {error}")
        return 1
    except SystemExit as end:
        if not isinstance(end.code, int):
            raise
        return end.code
    return 0
