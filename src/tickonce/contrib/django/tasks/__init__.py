"""The backend for `django.tasks`: `TASKS = {"default": {"BACKEND": "tickonce.contrib.django.tasks.Backend"}}`.

Celery imports the `tasks` module of every installed app, so importing this must work on any Django.
"""

from typing import TYPE_CHECKING

import django

if TYPE_CHECKING or django.VERSION >= (6,):
    from tickonce.contrib.django.tasks.backend import Backend

    __all__ = ["Backend"]
