"""What Django loads."""

import django
from django.apps import AppConfig
from django.utils.module_loading import autodiscover_modules

from tickonce.contrib.django.project import project_scheduler
from tickonce.contrib.django.transactions import backport_transaction_mode

if django.VERSION >= (6,):  # the import also teaches `scheduler.job` to take a task, whichever backend that has
    from tickonce.contrib.django.tasks import backend

backport_transaction_mode()  # here, since another app's `ready` may connect


def runs_tasks() -> bool:
    """Whether the project uses our backend for `django.tasks`."""
    return django.VERSION >= (6,) and backend.is_in_use()


class TickonceConfig(AppConfig):
    """Declares every app's jobs. It starts no worker and opens no store, since `migrate` and `shell` load it too."""

    name = "tickonce.contrib.django"
    label = "tickonce"

    def ready(self) -> None:
        """Check the settings, and import each app's `jobs` module, and under our backend, its `tasks`."""
        project_scheduler()
        if runs_tasks():
            autodiscover_modules("tasks")
        autodiscover_modules("jobs")
