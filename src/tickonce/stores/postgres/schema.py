"""The SQL that sets up the store."""

import re
from importlib.resources import files
from typing import Final

from tickonce.errors import ConfigurationError
from tickonce.stores.contract import CONTROL, HINT_HORIZON, REPLAY_WINDOW
from tickonce.stores.losses import LOSS
from tickonce.stores.transactions import INBOX

FORMAT: Final = 1
"""This release may write to a store whose `tickonce_format.version` is no higher."""

MIGRATIONS: Final = 1
"""How many files sql/migrations has. Each is safe to repeat and only adds, so that older releases go on working."""

SUFFIX: Final = "_v5"
"""Ends the name of every function. Change it with any change to released functions, so that both sets can exist."""

MANY_DEAD_ROWS: Final = 10_000
"""A poll that passes this many costs some milliseconds."""

_FUNCTIONS: Final = ("common", "reads", "leases", "commit", "history", "admin", "transactions", "call")


def check_schema(schema: str | None) -> str | None:
    """Refuse a schema name that would need escaping, or that PostgreSQL would cut short."""
    if schema is None or (isinstance(schema, str) and re.fullmatch(r"[A-Za-z0-9_-]{1,63}", schema)):
        return schema
    raise ConfigurationError(f"{schema!r} cannot name a schema. Use 1 to 63 ASCII letters, digits, '_' or '-'.")


def literal(text: str) -> str:
    """Quote text for SQL, whatever `standard_conforming_strings` is."""
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def migration_sql(schema: str | None, *, create: bool = True) -> str:
    """Return the statement that sets up the store in this schema, or else in the session's default one.

    Without `create`, it only brings an existing store up to date.
    """
    values = {
        "schema": f"'{schema}'" if schema else "NULL",
        "format": FORMAT,
        "may_create": str(create).lower(),
        "control_job": f"'{CONTROL[0]}'",
        "control_key": f"'{CONTROL[1]}'",
        "inbox": f"'{INBOX}'",
        "loss": f"'{LOSS}'",
        "many_dead_rows": MANY_DEAD_ROWS,
        "hint_horizon": HINT_HORIZON,
        "replay_window": REPLAY_WINDOW,
    }
    steps = map(_migration, range(1, MIGRATIONS + 1))
    functions = "\n".join(_read(f"functions/{name}") for name in _FUNCTIONS)
    script = _read("migrate").replace("{migrations}", "\n".join(steps)).replace("{functions}", functions)
    names = "|".join(re.findall(r"CREATE OR REPLACE \w+ (\w+)", functions))
    script = re.sub(rf"\b({names})\b", rf"\1{SUFFIX}", script)
    return re.sub(r"\{(\w+)\}", lambda placeholder: str(values[placeholder[1]]), script)


def _migration(number: int) -> str:
    marker = f"CREATE OR REPLACE FUNCTION tickonce_migration_{number}() RETURNS void LANGUAGE sql AS '';\n"
    return f"IF applied < {number} THEN\n{_read(f'migrations/{number}')}{marker if number > 1 else ''}END IF;"


def _read(name: str) -> str:
    return (files(__package__) / "sql" / f"{name}.sql").read_text(encoding="utf-8")
