"""The project's one scheduler: its settings, its store, and the connections that its runs open."""

import inspect
import os
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from functools import cache, partial
from typing import Final

import django
from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.apps import apps
from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, connections

from tickonce import ConfigurationError, Scheduler
from tickonce.cluster.connections import OpenTransaction
from tickonce.contrib.django.databases import database_url
from tickonce.contrib.django.transactions import open_transaction
from tickonce.registry.definitions import Around
from tickonce.stores import Store
from tickonce.values.checks import suggest

_KEYS: Final = ["database", *inspect.signature(Scheduler).parameters]


@cache
def project_scheduler() -> Scheduler:
    """Make the scheduler from the `TICKONCE` and `TIME_ZONE` settings."""
    given = getattr(settings, "TICKONCE", {})
    if not isinstance(given, dict):
        raise ConfigurationError(f'TICKONCE is a {type(given).__name__}. Write a dict, such as {{"store": URL}}.')
    for key in sorted(map(str, given.keys() - _KEYS)):
        raise ConfigurationError(f"TICKONCE has no key {key!r}.{suggest(key.lower(), _KEYS)} Keys: {', '.join(_KEYS)}.")
    if given.get("store") is not None and given.get("database") is not None:
        raise ConfigurationError('TICKONCE has both "store" and "database". Keep one.')
    options = {"tz": settings.TIME_ZONE} | given
    store, database = options.pop("store", None), options.pop("database", None)
    real_store = cache(partial(_real_store, store, database))
    scheduler = Scheduler(**options)
    # Django loads the apps before it is known whether tests will run, so the store is chosen at each use.
    scheduler.core.default_store = lambda: _store_for_tests() if _has_tested() else real_store()[0]
    scheduler.core.open_transaction = partial(_open_transaction, scheduler, real_store)
    scheduler.core.registry.arounds.append(
        Around(_closing_async_connections, (), only=lambda job: job.handler.is_async)
    )
    scheduler.around(provides=())(_closing_connections)
    scheduler.core.registry.child_setup.append(django.setup)
    return scheduler


def _real_store(store: object, database: str | None) -> tuple[object, str | None]:
    """Return the store, and its alias if it is one of the project's databases."""
    if not (apps.apps_ready and apps.is_installed(__package__)):  # a worker would start with no jobs
        raise ConfigurationError(
            f"Django has not loaded the jobs. Add {__package__!r} to INSTALLED_APPS, and use "
            "`manage.py tickonce`, or call django.setup() first."
        )
    if store is None and database is None:
        store = os.environ.get("TICKONCE_URL", "").strip() or None
    if store is not None:
        return store, None
    alias = DEFAULT_DB_ALIAS if database is None else database
    return database_url(alias), alias


def _open_transaction(
    scheduler: Scheduler, real_store: Callable[[], tuple[object, str | None]]
) -> OpenTransaction | None:
    return open_transaction(real_store()[1] if scheduler.core.default_store and not _has_tested() else None)


def _has_tested() -> bool:
    """What runs after the tests, such as a fixture's teardown, must not reach the real store either."""
    return _is_testing() or _store_for_tests.cache_info().currsize > 0


def _is_testing() -> bool:
    """Whether `setup_test_environment` is in force, as under `manage.py test` and pytest-django.

    `mail.outbox` would be a public sign, but the locmem email backend sets it outside tests too.
    """
    utils = sys.modules.get("django.test.utils")
    return hasattr(getattr(utils, "_TestState", None), "saved_data")


@cache
def _store_for_tests() -> Store:
    """In memory. A test database will not do: SQLite's is no file, and PostgreSQL's cannot be dropped while in use."""
    from tickonce.testing.virtual import VirtualStore

    return VirtualStore()


def _closing_connections() -> Iterator[None]:
    """The thread's next run may be days away, by when a kept connection would be stale."""
    try:
        yield
    finally:
        if not _is_testing():  # where the connection holds the test's transaction
            connections.close_all()


async def _closing_async_connections() -> AsyncIterator[None]:
    """Give a coroutine's queries a thread of their own, as Django does for an async view, and close what it opened."""
    if _is_testing():
        yield
        return
    async with ThreadSensitiveContext():
        try:
            yield
        finally:
            await sync_to_async(connections.close_all)()
