"""Running SQL on a connection that the app owns, whichever library it comes from."""

import inspect
import re
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from typing import Any, TypeVar

from tickonce.errors import InvalidValue
from tickonce.stores.contract import Store
from tickonce.stores.transactions import Execute
from tickonce.values.aio import calling_loop

Capable = TypeVar("Capable")


def require_store(store: Store, kind: type[Capable], what: str, stores: str) -> Capable:
    if not isinstance(store, kind):
        raise InvalidValue(
            f"{what} needs {stores}, in the app's own database, and this scheduler's store is {store!r}."
        )
    return store


def executor_for(connection: Any) -> Execute:
    """Take a psycopg, sqlite3, SQLAlchemy or Django connection, or a SQLAlchemy session."""
    kinds = {f"{kind.__module__.partition('.')[0]}.{kind.__name__}" for kind in type(connection).__mro__}
    libraries = {kind.partition(".")[0] for kind in kinds}
    name = type(connection).__name__
    is_sqlalchemy = "sqlalchemy" in libraries and hasattr(connection, "execute")
    if not is_sqlalchemy and not (
        libraries & {"psycopg", "psycopg2", "sqlite3", "django"} and hasattr(connection, "cursor")
    ):
        raise InvalidValue(
            f"connection= got a {name}, which holds no transaction. Pass a psycopg, sqlite3 or Django connection, "
            "or a SQLAlchemy session or connection."
        )
    loop = calling_loop.get()
    if inspect.iscoroutinefunction(getattr(connection, "execute", None)):
        if loop is None:
            raise InvalidValue(f"connection= got an {name}. Await the call's `.aio` form instead.")
        import asyncio

        run = _on_async_sqlalchemy if is_sqlalchemy else _on_async_psycopg
        if "sqlalchemy.async_scoped_session" in kinds:
            raise InvalidValue(f"connection= got an {name}, which depends on its task. Pass the session that it gives.")
        return lambda sql, values: asyncio.run_coroutine_threadsafe(run(connection, sql, values), loop).result()
    if loop is not None and ("django" in libraries or "sqlalchemy.scoped_session" in kinds):
        raise InvalidValue(f"A {name} belongs to its thread, and `.aio` would use another's. Call without `.aio`.")
    if is_sqlalchemy:
        return partial(_on_sqlalchemy, connection)
    return partial(_on_dbapi, connection, "sqlite3" not in libraries)


def _on_dbapi(connection: Any, percent_style: bool, sql: str, values: dict[str, Any]) -> Any:
    with closing(connection.cursor()) as cursor:
        cursor.execute(_percent_style(sql) if percent_style else sql, values)
        return _first(cursor.fetchone()) if cursor.description else None


async def _on_async_psycopg(connection: Any, sql: str, values: dict[str, Any]) -> Any:
    async with connection.cursor() as cursor:
        await cursor.execute(_percent_style(sql), values)
        return _first(await cursor.fetchone()) if cursor.description else None


def _on_sqlalchemy(connection: Any, sql: str, values: dict[str, Any]) -> Any:
    from sqlalchemy import text

    result = connection.execute(text(sql), values)
    return result.scalar() if result.returns_rows else None


async def _on_async_sqlalchemy(connection: Any, sql: str, values: dict[str, Any]) -> Any:
    return await connection.run_sync(_on_sqlalchemy, sql, values)


def _percent_style(sql: str) -> str:
    return re.sub(r"(?<![:\w]):(\w+)", r"%(\1)s", sql)


def _first(row: Any) -> Any:
    """The app chooses its connection's row factory, so a row may be a mapping, a sequence or the value itself."""
    if isinstance(row, Mapping):
        return next(iter(row.values()))
    return row[0] if hasattr(row, "__getitem__") and not isinstance(row, str) else row
