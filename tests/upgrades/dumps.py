"""Each store's contents as a text file, and back."""

import json
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pymongo
import redis
from bson import DatetimeConversion, json_util

from tests.servers.postgres import program
from tests.support.drivers import connect

SUFFIXES = {"sqlite": "sql", "postgres": "sql", "mysql": "sql", "redis": "json", "mongodb": "json"}
_EXACT = json_util.CANONICAL_JSON_OPTIONS.with_options(datetime_conversion=DatetimeConversion.DATETIME_MS)


def dump(store, url):
    if store == "sqlite":
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
            return "\n".join(connection.iterdump())
    if store == "postgres":
        text = subprocess.check_output([program("pg_dump"), "--no-owner", "--inserts", url], text=True)
        return "".join(line for line in text.splitlines(True) if not line.startswith("\\"))  # psql's own commands
    if store == "mysql":
        with closing(connect(url)) as connection:
            return "".join(f"{statement};\n" for statement in _mysql_statements(connection.cursor()))
    if store == "redis":
        with redis.from_url(url) as client:
            return json.dumps([_write_command(client, key) for key in sorted(client.keys())], indent=0)
    with pymongo.MongoClient(url, datetime_conversion="DATETIME_MS") as client:
        collections = [client.get_database()[name] for name in sorted(client.get_database().list_collection_names())]
        contents = {each.name: [list(each.list_indexes()), list(each.find())] for each in collections}
        return json_util.dumps(contents, json_options=_EXACT)


def _mysql_statements(cursor):
    """MySQL's and MariaDB's own dumps each hold statements that the other refuses."""
    cursor.execute("SHOW FULL TABLES WHERE table_type = 'BASE TABLE'")
    for table, _ in cursor.fetchall():
        cursor.execute(f"SHOW CREATE TABLE {table}")
        yield cursor.fetchone()[1]
        cursor.execute(f"SELECT * FROM {table}")
        for row in cursor.fetchall():
            values = [value.decode() if isinstance(value, bytes) else value for value in row]
            yield cursor.mogrify(f"INSERT INTO {table} VALUES %s", [values])


def _write_command(client, key):
    if client.type(key) == b"hash":
        words = [b"HSET", key, *(part for item in client.hgetall(key).items() for part in item)]
    else:
        members = client.zrange(key, 0, -1, withscores=True)
        words = [b"ZADD", key, *(part for member, score in members for part in (b"%d" % score, member))]
    return [word.decode("latin-1") for word in words]


def restore(store, url, number):
    load(store, url, Path(__file__).with_name(f"{store}-{number}.{SUFFIXES[store]}").read_text("utf-8"))


def load(store, url, text):
    if store == "sqlite":
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
            connection.executescript(text)
    elif store == "postgres":
        subprocess.run([program("psql"), "-qv", "ON_ERROR_STOP=1", url], input=text, text=True, check=True)
    elif store == "mysql":
        with closing(connect(url)) as connection:
            for statement in text.strip().split(";\n"):
                connection.cursor().execute(statement)
            connection.commit()
    elif store == "redis":
        with redis.from_url(url) as client:
            for words in json.loads(text):
                client.execute_command(words[0], *(word.encode("latin-1") for word in words[1:]))
    else:
        with pymongo.MongoClient(url) as client:
            for name, (indexes, documents) in json_util.loads(text, json_options=_EXACT).items():
                client.get_database().command("createIndexes", name, indexes=indexes)
                if documents:
                    client.get_database()[name].insert_many(documents)
