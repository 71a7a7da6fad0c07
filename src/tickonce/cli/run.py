"""`tickonce run`."""

import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

from tickonce import ConfigurationError, Scheduler
from tickonce.cli import web as serve
from tickonce.cli.logs import Level, set_up_logging
from tickonce.cli.options import read_duration
from tickonce.cli.output import complain, table
from tickonce.cli.target import Target, targeted

logger = logging.getLogger("tickonce")


def _setting(name: str, metavar: str, text: str, panel: str = "Worker") -> Any:
    variable = f"TICKONCE_{name.upper().replace('-', '_')}"
    return typer.Option(f"--{name}", metavar=metavar, envvar=variable, help=text, rich_help_panel=panel)


def _names(name: str, text: str) -> Any:
    return typer.Option(f"--{name}", metavar="NAME", help=f"{text} Repeat it for more.", rich_help_panel="Worker")


@targeted
def run(
    target: Target,
    *,
    crontabs: Annotated[
        list[Path] | None, typer.Option("--crontab", metavar="FILE", help="Run this crontab. Repeat it for more.")
    ] = None,
    system: Annotated[
        bool | None,
        typer.Option("--system/--no-system", help="Whether its lines name a user. By default, if it is under /etc."),
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Only read the crontab, and print what would run.")] = False,
    reload: Annotated[bool, typer.Option("--reload", help="For development: restart when a file changes.")] = False,
    only: Annotated[list[str] | None, _names("only", "Run only this job or tag.")] = None,
    exclude: Annotated[list[str] | None, _names("exclude", "Leave this job or tag to other workers.")] = None,
    label: Annotated[list[str] | None, _names("label", "Also run the jobs that require this label.")] = None,
    shutdown_timeout: Annotated[
        str, _setting("shutdown-timeout", "DURATION", "How long runs get to finish once it is told to stop.")
    ] = "10s",
    log_level: Annotated[Level | None, _setting("log-level", "LEVEL", "debug, info, warning or error.")] = None,
    health: Annotated[str | None, _setting("health", "HOST:PORT", "Answer HTTP health probes here.", "Watch")] = None,
    metrics: Annotated[bool, _setting("metrics", "", "Serve /metrics at the --health address.", "Watch")] = False,
    webhook: Annotated[str | None, _setting("webhook", "URL", "Post problems here.", "Watch")] = None,
    webhook_format: Annotated[
        str | None, _setting("webhook-format", "NAME", "slack, discord, teams, pagerduty or json.", "Watch")
    ] = None,
    routing_key: Annotated[str | None, _setting("routing-key", "KEY", "PagerDuty's integration key.", "Watch")] = None,
    heartbeat: Annotated[str | None, _setting("heartbeat", "URL", "Ping this dead-man's switch.", "Watch")] = None,
    web: serve.Web = False,
    host: serve.Host = serve.HOST,
    port: serve.Port = serve.PORT,
    root_path: serve.RootPath = "",
    read_only: serve.ReadOnly = False,
) -> None:
    """Run a worker until SIGTERM or Ctrl-C.

    Start as many as you like, on one store: each tick runs on one of them.
    """
    if not crontabs and (check or system is not None):
        raise ConfigurationError(f"{'--check' if check else '--system'} reads a crontab. Pass --crontab FILE too.")
    if crontabs and check:
        for crontab in crontabs:
            _check_crontab(crontab, system)
        return
    if not target.has_code and not crontabs:
        raise ConfigurationError("What should it run? Write `tickonce run app:scheduler`, or pass --crontab FILE.")
    if metrics and not health:
        raise ConfigurationError("--metrics is served beside the health probes. Pass --health HOST:PORT too.")
    if (webhook_format or routing_key) and not webhook:
        raise ConfigurationError("--webhook-format and --routing-key describe a webhook. Pass --webhook URL too.")
    timeout = read_duration(shutdown_timeout, "--shutdown-timeout")
    if reload:
        from tickonce.cli.reloading import run_reloading

        return run_reloading(crontabs or [], timeout)
    with target.open(create=True) as scheduler, ExitStack() as services:
        set_up_logging(log_level)
        for crontab in crontabs or ():
            _declare_crontab(scheduler, crontab, system)
        if webhook or heartbeat:
            _add_alerts(scheduler, webhook, heartbeat, format=webhook_format or None, routing_key=routing_key or None)
        if health:
            from tickonce.cli.probe import answering_probes

            address = services.enter_context(answering_probes(scheduler, health, metrics=metrics))
            logger.info("Answering health probes at %s", address)
        if web:
            _add_metrics(scheduler)
            services.enter_context(serve.dashboard(scheduler, host, port, read_only, root_path))
        scheduler.run(only=only or None, exclude=exclude or (), labels=label or None, timeout=timeout)


def _check_crontab(path: Path, system: bool | None) -> None:
    from tickonce.contrib.crontab import read_crontab

    crontab = read_crontab(path, system=system)
    if not any(entry.obstacle for entry in crontab.entries):
        crontab.declare(Scheduler())  # lines may disagree, as about a limit
    users = ["user"] if any(entry.user for entry in crontab.entries) else []
    rows = ((e.name, e.timetable.describe(), *([e.user.name] if e.user else []), e.command) for e in crontab.entries)
    table(("job", "schedule", *users, "command"), rows)
    for notice in (*crontab.notices, *filter(None, (entry.obstacle for entry in crontab.entries))):
        complain(notice, "yellow")


def _declare_crontab(scheduler: Scheduler, path: Path, system: bool | None) -> None:
    from tickonce.contrib.crontab import read_crontab

    crontab = read_crontab(path, system=system)
    for notice in crontab.notices:
        logger.warning("%s", notice)
    crontab.declare(scheduler)


def _add_alerts(scheduler: Scheduler, webhook: str | None, heartbeat: str | None, **options: Any) -> None:
    from tickonce.contrib import alerts

    if webhook:
        alerts.webhook(scheduler, webhook, **options)
    if heartbeat:
        alerts.heartbeat(scheduler, heartbeat)


def _add_metrics(scheduler: Scheduler) -> None:
    from importlib.util import find_spec

    if find_spec("prometheus_client") is None:
        logger.info("For metrics at /metrics, install the extra: pip install 'tickonce[prometheus]'")
        return
    from tickonce.contrib.prometheus import instrument

    instrument(scheduler)
