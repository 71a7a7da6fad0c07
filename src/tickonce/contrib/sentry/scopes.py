"""Gives each run Sentry scopes of its own, and keeps them until the store has said whether its failure is final."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Lock
from typing import Any, Final

import sentry_sdk
from msgspec import json
from sentry_sdk.scope import Scope, use_isolation_scope, use_scope

from tickonce.registry.children import child
from tickonce.run import Run
from tickonce.views import RunRecord

MOST_KEPT: Final = 10_000
"""A run's end goes unheard if its lease is lost or the hooks are far behind, so the oldest scopes give way."""

_CARRIED: Final = "_tickonce_sentry"

_kept: dict[tuple[str, str, int], tuple[Scope, Scope]] = {}
_lock = Lock()


def isolating(run: Run) -> Iterator[None]:
    """The outermost wrapper."""
    with sentry_sdk.isolation_scope() as scope:
        scope.clear_breadcrumbs()
        scope.set_new_propagation_context()
        _describe(scope, run)
        with _keeping(run):  # in case one of the app's wrappers fails
            yield


def keeping(run: Run) -> Iterator[None]:
    """The innermost wrapper, which sees any scope that the app's own have opened."""
    with _keeping(run):
        yield


@contextmanager
def _keeping(run: Run) -> Iterator[None]:
    scopes = Scope.get_isolation_scope(), Scope.get_current_scope()
    if child.script is None:
        with _lock:
            _kept[_name(run)] = scopes
            if len(_kept) > MOST_KEPT:
                del _kept[next(iter(_kept))]
    try:
        yield
    except BaseException as error:
        if child.script is not None:
            with suppress(Exception):
                vars(error).setdefault(_CARRIED, _as_json(scopes))
        raise


def _as_json(scopes: tuple[Scope, Scope]) -> bytes:
    """A scope cannot leave a child process, but an exception's attributes do."""
    event: Any = {}
    for scope in scopes:
        scope.apply_to_event(event, {})
    return json.encode({part: event.get(part) for part in ("tags", "contexts", "user")}, enc_hook=repr)


def forget(run: RunRecord) -> tuple[Scope, Scope] | None:
    with _lock:
        return _kept.pop(_name(run), None)


@contextmanager
def restored(run: RunRecord, error: BaseException | None) -> Iterator[Scope]:
    """Enter the scopes that a run had, as far as this process knows them, and yield one for the event alone."""
    isolation, current = forget(run) or (Scope.get_isolation_scope(), Scope.get_current_scope())
    with use_isolation_scope(isolation), use_scope(current.fork()) as scope:
        carried = json.decode(getattr(error, _CARRIED, b"{}"))
        scope.set_tags(carried.get("tags") or {})
        for name, context in (carried.get("contexts") or {}).items():
            scope.set_context(name, context)
        if carried.get("user"):
            scope.set_user(carried["user"])
        _describe(scope, run)
        yield scope


def _describe(scope: Scope, run: Run | RunRecord) -> None:
    """Args are left out, as they may hold personal data."""
    scope.set_transaction_name(run.job, "task")
    scope.set_tags({"tickonce.job": run.job, **({"tickonce.key": run.key} if run.key else {})})
    context = {"run_id": run.id, "attempt": run.attempt, "cause": run.cause, "worker": run.worker}
    scope.set_context("tickonce", context | {"scheduled_at": run.scheduled_at.isoformat()})


def _name(run: Run | RunRecord) -> tuple[str, str, int]:
    return run.worker, run.id, run.attempt
