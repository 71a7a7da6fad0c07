"""`tickonce new`."""

import json
import keyword
import re
import shlex
import sys
from pathlib import Path
from typing import Annotated, Final

import typer

import tickonce
from tickonce.cli.explain import CronDialect
from tickonce.cli.options import JobName, Zone
from tickonce.cli.output import heading, say

_MODULE: Final = """\
from tickonce import Jobs, Run, {form}

jobs = Jobs()


@jobs.job({name}, {form}({arguments}))
{define} {function}(run: Run) -> None:
    # After a crash the tick runs again with the same run.id, so use that as an idempotency key.
    print(f"Running {{run.id}}")
"""
_TAKEN: Final = {"tickonce", "jobs", "every", "cron", "print", *sys.stdlib_module_names}


def new(
    job: JobName,
    every: Annotated[str | None, typer.Option(metavar="DURATION", help="Its period, such as 24h.")] = None,
    cron: Annotated[str | None, typer.Option(metavar="EXPRESSION", help='Or its times: "0 9 * * 1-5".')] = None,
    dialect: CronDialect = None,
    tz: Zone = None,
    is_async: Annotated[bool, typer.Option("--async", help="Write an async def.")] = False,
    folder: Annotated[Path, typer.Option("--dir", metavar="FOLDER", help="Where to write it.")] = Path(),
) -> None:
    """Write a module with a new job in it. It never overwrites a file."""
    if (every is None) == (cron is None):
        raise tickonce.InvalidValue('Say when it runs, with either --every 24h or --cron "0 9 * * *".')
    form, when = ("every", every) if cron is None else ("cron", cron)
    if dialect is not None and cron is None:
        raise tickonce.InvalidValue("--dialect is for cron expressions. Give it with --cron, or leave it out.")
    options = {name: value for name, value in (("tz", tz), ("dialect", dialect)) if value is not None}
    timetable = getattr(tickonce, form)(when, **options)
    tickonce.Jobs().job(job, timetable)  # refuses a bad name before anything is written
    identifier = _identifier(job)
    source = _MODULE.format(
        form=form,
        name=_literal(job),
        arguments=_literal(when) + "".join(f", {name}={_literal(value)}" for name, value in options.items()),
        define="async def" if is_async else "def",
        function=identifier,
    )
    path = folder / f"{identifier}.py"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(source)
    except FileExistsError:
        raise tickonce.InvalidValue(f"{path} exists, and was left as it is. Choose another name or --dir.") from None
    say(f"Wrote {path}: {timetable.describe()}")
    heading("Run it by itself")
    say(f"  tickonce run {shlex.quote(str(path))} --url sqlite:///jobs.db")
    heading("Or add it to your app's scheduler")
    say(f"  scheduler.include({identifier}.jobs)")


def _identifier(job: str) -> str:
    """Return a name for the module and its function that hides no other."""
    name = "_".join(re.findall("[a-z0-9]+", job.lower()))
    return name if name.isidentifier() and not keyword.iskeyword(name) and name not in _TAKEN else f"job_{name}"


def _literal(text: str | None) -> str:
    return json.dumps(text, ensure_ascii=False)
