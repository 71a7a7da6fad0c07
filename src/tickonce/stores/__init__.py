"""Where schedules and history live: the contract, and the six stores that come with tickonce."""

# ruff: noqa: F405
from typing import TYPE_CHECKING

from tickonce.stores.contract import *  # noqa: F403 (`__all__` below lists them)
from tickonce.stores.urls import STORE_MODULES, open_store, store_class

if TYPE_CHECKING:
    from tickonce.stores.memory import MemoryStore as MemoryStore
    from tickonce.stores.mongodb import MongoStore as MongoStore
    from tickonce.stores.mysql import MySQLStore as MySQLStore
    from tickonce.stores.postgres import PostgresStore as PostgresStore
    from tickonce.stores.redis import RedisStore as RedisStore
    from tickonce.stores.sqlite import SQLiteStore as SQLiteStore
else:

    def __getattr__(name: str) -> type[Store]:
        if name not in STORE_MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return store_class(name)


# The store classes are left out, so that a star import needs no driver.
__all__ = [
    "ABSENT",
    "CONTROL",
    "HINT_HORIZON",
    "NEVER",
    "REPLAY_WINDOW",
    "Change",
    "Claimed",
    "Committed",
    "Hints",
    "HistoryQuery",
    "Lanes",
    "Pruned",
    "Record",
    "RecordId",
    "Row",
    "Store",
    "Want",
    "open_store",
]
