"""The app's own connections to a store's URL, on each library that an app may use."""

import sqlite3
from contextlib import AsyncExitStack, asynccontextmanager
from importlib import import_module
from urllib.parse import unquote, urlsplit

import aiomysql
import asyncpg
import psycopg
import psycopg2
import pymysql

from tests.servers.compiled import has_compiled, require_compiled


def mysqlclient():
    """Give its module, or skip the test."""
    require_compiled("mysqlclient")
    return import_module("MySQLdb")


def _mysql_login(url):
    parts = urlsplit(url)
    return {"host": parts.hostname, "port": parts.port, "user": parts.username, "password": unquote(parts.password)}


def connect(url, *, other_driver=False):
    if url.startswith("sqlite"):
        return sqlite3.connect(url.removeprefix("sqlite:///"))
    if url.startswith("mysql"):
        driver = mysqlclient() if other_driver else pymysql
        return driver.connect(**_mysql_login(url), database=urlsplit(url).path[1:])
    return (psycopg2 if other_driver else psycopg).connect(url)


@asynccontextmanager
async def connect_async(url, pooled=False):
    """Give a connection of asyncpg or aiomysql, and a function that runs a statement on it."""
    is_mysql = url.startswith("mysql")
    driver = aiomysql if is_mysql else asyncpg
    login = _mysql_login(url) | {"db": urlsplit(url).path[1:]} if is_mysql else {"dsn": url}
    async with AsyncExitStack() as stack:
        if pooled:
            pool = await stack.enter_async_context(driver.create_pool(**login))
            connection = await stack.enter_async_context(pool.acquire())
        else:
            connection = await driver.connect(**login)
            stack.push_async_callback(connection.ensure_closed if is_mysql else connection.close)
        yield connection, connection.query if is_mysql else connection.execute


def with_driver(url, *, is_async=False):
    """Give SQLAlchemy's URL."""
    scheme, _, rest = url.partition("://")
    if scheme == "mysql" and not is_async and has_compiled("mysqlclient"):
        return f"mysql+mysqldb://{rest}"
    drivers = {
        "sqlite": ("pysqlite", "aiosqlite"),
        "mysql": ("pymysql", "aiomysql"),
        "postgresql": ("psycopg", "psycopg"),
    }
    return f"{scheme}+{drivers[scheme][is_async]}://{rest}"
