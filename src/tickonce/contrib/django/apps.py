"""What Django loads."""

from django.apps import AppConfig
from django.utils.module_loading import autodiscover_modules

from tickonce.contrib.django.project import project_scheduler
from tickonce.contrib.django.transactions import backport_transaction_mode

backport_transaction_mode()  # here, since another app's `ready` may connect


class TickonceConfig(AppConfig):
    """Declares every app's jobs. It starts no worker and opens no store, since `migrate` and `shell` load it too."""

    name = "tickonce.contrib.django"
    label = "tickonce"

    def ready(self) -> None:
        """Check the settings, and import each app's `jobs` module."""
        project_scheduler()
        autodiscover_modules("jobs")
