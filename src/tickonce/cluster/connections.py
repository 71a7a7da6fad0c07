"""Running SQL on a connection that the app owns, whichever library it comes from."""

import inspect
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
    kinds = {f"{kind.__module__.partition('.')[0]}.{kind.__name__}" for kind in type(connection).__mro__}
    libraries = {kind.partition(".")[0] for kind in kinds}
    name, task = type(connection).__name__, awaiting_task.get()
    run: Callable[[Any, str, Values], Any]
    if "sqlalchemy" in libraries and hasattr(connection, "execute"):
        run = _on_async_sqlalchemy if inspect.iscoroutinefunction(connection.execute) else _on_sqlalchemy
    elif "asyncpg" in libraries and hasattr(connection, "is_in_transaction"):
        run = _on_asyncpg
    elif libraries & _WITH_CURSORS and hasattr(connection, "cursor"):
        is_async = inspect.iscoroutinefunction(getattr(connection, "commit", None))
        run = _on_async_dbapi if is_async else partial(_on_dbapi, percent_style="sqlite3" not in libraries)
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


def _on_dbapi(connection: Any, sql: str, values: Values, *, percent_style: bool) -> Any:
    with closing(connection.cursor()) as cursor:
        cursor.execute(_percent_style(sql) if percent_style else sql, values)
        return _first(cursor.fetchone()) if _has_rows(cursor, sql) else None


async def _on_async_dbapi(connection: Any, sql: str, values: Values) -> Any:
    async with connection.cursor() as cursor:
        await cursor.execute(_percent_style(sql), values)
        return _first(await cursor.fetchone()) if _has_rows(cursor, sql) else None


async def _on_asyncpg(connection: Any, sql: str, values: Values) -> Any:
    numbered = re.sub(PARAMETER, lambda parameter: f"${list(values).index(parameter[1]) + 1}", sql)
    return await connection.fetchval(numbered, *values.values())


def _on_sqlalchemy(connection: Any, sql: str, values: Values) -> Any:
    from sqlalchemy import text

    result = connection.execute(text(sql), values)
    return result.scalar() if result.returns_rows else None


async def _on_async_sqlalchemy(connection: Any, sql: str, values: Values) -> Any:
    session = connection if hasattr(connection, "run_sync") else connection()  # a scoped session gives the task's own
    return await session.run_sync(_on_sqlalchemy, sql, values)


def _has_rows(cursor: Any, sql: str) -> bool:
    """In psycopg's pipeline mode, a cursor has no description until its result is fetched."""
    return bool(cursor.description) or sql.startswith("SELECT")


def _percent_style(sql: str) -> str:
    return re.sub(PARAMETER, r"%(\1)s", sql)


def _first(row: Any) -> Any:
    """The app chooses its connection's row factory, so a row may be a mapping, a sequence or the value itself."""
    if isinstance(row, Mapping):
        return next(iter(row.values()))
    return row[0] if hasattr(row, "__getitem__") and not isinstance(row, str) else row
