"""The MySQL and MariaDB store."""

from tickonce.stores.mysql.store import MySQLStore

__all__ = ["MySQLStore"]
