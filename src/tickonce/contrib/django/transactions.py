"""Following `atomic()`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import django
from django.db import connections, transaction
from django.db.backends.signals import connection_created

from tickonce.cluster.connections import OpenTransaction


def open_transaction(stores_own: str | None) -> OpenTransaction | None:
    """Return this thread's `atomic()` block, if it is in one. `stores_own` names the database that is the store."""
    atomic = [each for each in connections.all(initialized_only=True) if each.in_atomic_block]
    if any(getattr(block, "_from_testcase", False) for each in atomic for block in each.atomic_blocks):
        return None  # a TestCase never commits
    for connection in sorted(atomic, key=lambda each: each.alias != stores_own):
        is_own = connection.alias == stores_own
        if is_own or connection.commit_on_exit:  # with autocommit off, nothing would tell of the commit
            return OpenTransaction(
                connection if is_own else None, partial(transaction.on_commit, using=connection.alias)
            )
    return None


def backport_transaction_mode() -> None:
    """Give Django before 5.1 the SQLite option that lets its transactions wait for a worker's writes."""
    if django.VERSION >= (5, 1):
        return
    for database in connections.settings.values():
        if database["ENGINE"].endswith(("sqlite3", "spatialite")) and "transaction_mode" in database["OPTIONS"]:
            database["TICKONCE_BEGIN"] = f"BEGIN {database['OPTIONS'].pop('transaction_mode') or ''}"
            connection_created.connect(_begin_as_configured)


def _begin_as_configured(connection: Any, **_: object) -> None:
    if "TICKONCE_BEGIN" in connection.settings_dict and _rewrite_begin not in connection.execute_wrappers:
        connection.execute_wrappers.insert(0, _rewrite_begin)  # a `with execute_wrapper(...)` pops the last one


def _rewrite_begin(execute: Callable[..., Any], sql: str, params: object, many: bool, context: dict[str, Any]) -> Any:
    return execute(
        context["connection"].settings_dict["TICKONCE_BEGIN"] if sql == "BEGIN" else sql, params, many, context
    )
