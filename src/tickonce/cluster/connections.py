"""Running SQL on a connection that the app owns, whichever library it comes from."""

import inspect
import os
import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import closing
from functools import partial
from typing import Any, Final, NamedTuple, TypeVar

from tickonce.errors import InvalidValue
from tickonce.stores.contract import Store
from tickonce.stores.queries import PARAMETER
from tickonce.stores.transactions import Execute
from tickonce.values.aio import awaiting_task

Capable = TypeVar("Capable")
Values = dict[str, Any]

_WITH_CURSORS: Final = {"psycopg", "psycopg2", "sqlite3", "pymysql", "MySQLdb", "aiomysql", "django"}
_ASYNC_SQLALCHEMY: Final = {
    f"sqlalchemy.{name}" for name in ("AsyncSession", "AsyncConnection", "async_scoped_session")
}


class OpenTransaction(NamedTuple):
    """A transaction that the calling thread is in, which a framework knows of without being given `connection=`."""

    connection: object
    """None unless it is in the store's own database."""
    on_commit: Callable[[Callable[[], object]], None]


def require_store(store: Store, kind: type[Capable], what: str, stores: str) -> Capable:
    if not isinstance(store, kind):
        raise InvalidValue(
            f"{what} needs {stores}, in the app's own database, and this scheduler's store is {store!r}."
        )
    return store


def executor_for(connection: Any) -> Execute:
    """Take a driver's, SQLAlchemy's or Django's connection, or a SQLAlchemy session."""
    if "sqlalchemy.PoolProxiedConnection" in _kinds(connection):  # from an engine's `raw_connection`
        connection = connection.driver_connection
    kinds = _kinds(connection)
    libraries = {kind.partition(".")[0] for kind in kinds}
    name, task = connection.__class__.__name__, awaiting_task.get()
    run: Callable[[Any, str, Values], Any]
    if "sqlalchemy" in libraries and hasattr(connection, "execute"):
        run = _on_async_sqlalchemy if kinds & _ASYNC_SQLALCHEMY else _on_sqlalchemy
    elif "asyncpg" in libraries and hasattr(connection, "is_in_transaction"):
        run = _on_asyncpg
    elif libraries & _WITH_CURSORS and hasattr(connection, "cursor"):
        is_async = inspect.iscoroutinefunction(getattr(connection, "commit", None))
        run = _on_async_dbapi if is_async else _on_dbapi
    else:
        raise InvalidValue(
            f"connection= got a {name}, which holds no transaction. Pass a connection of psycopg, psycopg2, asyncpg, "
            "sqlite3, PyMySQL, mysqlclient, aiomysql or Django, or a SQLAlchemy session or connection."
        )
    if inspect.iscoroutinefunction(run):
        if task is None:
            raise InvalidValue(f"connection= got an async {name}. Await the call's `.aio` form instead.")
        work: Callable[[str, Values], Awaitable[Any]] = partial(run, connection)
        return lambda sql, values: task.on_task(partial(work, sql, values))
    if task is None:
        return partial(run, connection)
    if "django" in libraries or "sqlalchemy.scoped_session" in kinds:
        raise InvalidValue(f"A {name} belongs to its thread, and `.aio` would use another's. Call without `.aio`.")
    return lambda sql, values: task.on_thread(partial(run, connection, sql, values))


def _kinds(thing: Any) -> set[str]:
    """Its classes, as `library.Name`. A tracing library's proxy gives the class that it wraps as `__class__`."""
    return {f"{kind.__module__.partition('.')[0]}.{kind.__name__}" for kind in thing.__class__.__mro__}


def _on_dbapi(connection: Any, sql: str, values: Values) -> Any:
    with closing(connection.cursor()) as cursor:
        cursor.execute(*_prepare(cursor, sql, values))
        return _first(cursor.fetchone()) if _has_rows(cursor, sql) else None


async def _on_async_dbapi(connection: Any, sql: str, values: Values) -> Any:
    async with connection.cursor() as cursor:
        await cursor.execute(*_prepare(cursor, sql, values))
        return _first(await cursor.fetchone()) if _has_rows(cursor, sql) else None


async def _on_asyncpg(connection: Any, sql: str, values: Values) -> Any:
    return await connection.fetchval(_numbered(sql, values), *values.values())


def _on_sqlalchemy(connection: Any, sql: str, values: Values) -> Any:
    from sqlalchemy import text
    from sqlalchemy.engine import Connection

    if not isinstance(connection, Connection):
        session = connection() if callable(connection) else connection  # a scoped session gives the thread's own
        connection = session.connection(bind_arguments={"bind": _bind_for(session, values.get("database", ""))})
    result = connection.execute(text(sql), values)
    return result.scalar() if result.returns_rows else None


def _bind_for(session: Any, database: str) -> Any:
    """Choose among the engines of a `Session(binds=...)`. None leaves the choice to the session."""
    if not (by_model := getattr(session, "binds", None) or getattr(session, "_Session__binds", None)):  # before 2.1
        return None
    binds = {session.bind, *by_model.values()} - {None}
    # SQLite's database is a path, which has many spellings.
    ours = {bind for bind in binds if os.path.realpath(bind.engine.url.database or "") == os.path.realpath(database)}
    if len(candidates := ours or binds) == 1:
        return candidates.pop()
    if session.bind in candidates:
        return None
    raise InvalidValue(
        f"connection= got a session with several engines, and cannot tell which leads to {database}. Pass "
        'session.connection(bind_arguments={"mapper": Model}), with a model of that database.'
    )


async def _on_async_sqlalchemy(connection: Any, sql: str, values: Values) -> Any:
    session = connection if hasattr(connection, "run_sync") else connection()  # a scoped session gives the task's own
    return await session.run_sync(_on_sqlalchemy, sql, values)


def _has_rows(cursor: Any, sql: str) -> bool:
    """In psycopg's pipeline mode, a cursor has no description until its result is fetched."""
    return bool(cursor.description) or sql.startswith("SELECT")


def _prepare(cursor: Any, sql: str, values: Values) -> tuple[str, Values | list[Any]]:
    """Undo the app's row factory on this cursor, and return the arguments of its `execute`."""
    kinds = _kinds(cursor)
    if "sqlite3.Cursor" in kinds:
        cursor.row_factory = None
        return sql, values
    if "psycopg.BaseCursor" in kinds:
        cursor.row_factory = lambda _: tuple
    if "psycopg.RawCursorMixin" in kinds:
        return _numbered(sql, values), list(values.values())
    return re.sub(PARAMETER, r"%(\1)s", sql), values


def _numbered(sql: str, values: Values) -> str:
    return re.sub(PARAMETER, lambda parameter: f"${list(values).index(parameter[1]) + 1}", sql)


def _first(row: Any) -> Any:
    """The app chooses its cursors' class and decoding, so a row may be a mapping, and text may be bytes."""
    value = row and next(iter(row.values() if isinstance(row, Mapping) else row))
    return value.decode() if isinstance(value, bytes) else value
