"""`manage.py tickonce`."""

import argparse
import sys
from importlib import import_module
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError, CommandParser

from tickonce import Scheduler
from tickonce.cli import main
from tickonce.contrib.django.apps import runs_tasks
from tickonce.contrib.django.project import project_scheduler


class Command(BaseCommand):
    """The `tickonce` command, on the project's scheduler."""

    help = "Run a worker, or look at and control the project's jobs. See: manage.py tickonce --help"
    requires_system_checks = ()

    def run_from_argv(self, argv: list[str]) -> None:
        """Pass on every word but the two options that manage.py has already acted on."""
        own = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        own.add_argument("--settings")
        own.add_argument("--pythonpath")
        sys.exit(main(own.parse_known_args(argv[2:])[1], scheduler=_with_every_task()))

    def add_arguments(self, parser: CommandParser) -> None:
        """Take the words that `call_command` is given."""
        parser.add_argument("args", nargs=argparse.REMAINDER)

    def handle(self, *args: str, **options: Any) -> None:
        """Serve `call_command`, which learns of a failure by an exception."""
        if status := main(args, scheduler=_with_every_task()):
            raise CommandError(f"tickonce exited with status {status}.", returncode=status)


def _with_every_task() -> Scheduler:
    """A worker runs only the tasks that it has imported. The URLs import any that a view can enqueue."""
    if runs_tasks() and (urls := getattr(settings, "ROOT_URLCONF", None)):
        import_module(urls)
    return project_scheduler()
