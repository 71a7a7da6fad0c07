"""What Django loads."""

import django
from django.apps import AppConfig
from django.utils.module_loading import autodiscover_modules

from tickonce.contrib.django.project import project_scheduler
from tickonce.contrib.django.transactions import backport_transaction_mode

if django.VERSION >= (6,):  # the import also teaches `scheduler.job` to take a task, whichever backend that has
    from tickonce.contrib.django.tasks.backend import discover_tasks

backport_transaction_mode()  # here, since another app's `ready` may connect


class TickonceConfig(AppConfig):
    """Declares every app's jobs. It starts no worker and opens no store, since `migrate` and `shell` load it too."""

    name = "tickonce.contrib.django"
    label = "tickonce"

    def ready(self) -> None:
        """Check the settings, and import each app's `jobs` module, and under our backend, its `tasks`."""
        project_scheduler()
        if django.VERSION >= (6,):
            discover_tasks()
        autodiscover_modules("jobs")
