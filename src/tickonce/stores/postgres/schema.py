"""The SQL that sets up the store."""

import re
from importlib.resources import files
from typing import Final

from tickonce.errors import ConfigurationError
from tickonce.stores.contract import CONTROL, HINT_HORIZON, REPLAY_WINDOW
from tickonce.stores.transactions import INBOX

FORMAT: Final = 1
"""This release may write to a store whose `tickonce_format.version` is no higher."""

MIGRATIONS: Final = 2
"""How many files sql/migrations has. Each only adds, so that the release before goes on working."""

SUFFIX: Final = "_v2"
"""Ends the name of every function. Change it with any change to released functions, so that both sets can exist."""

_FUNCTIONS: Final = ("common", "reads", "leases", "commit", "history", "admin", "transactions", "call")


def check_schema(schema: str | None) -> str | None:
    """Refuse a schema name that would need escaping, or that PostgreSQL would cut short."""
    if schema is None or (isinstance(schema, str) and re.fullmatch(r"[A-Za-z0-9_-]{1,63}", schema)):
        return schema
    raise ConfigurationError(f"{schema!r} cannot name a schema. Use 1 to 63 ASCII letters, digits, '_' or '-'.")


def migration_sql(schema: str | None) -> str:
    """Return the statement that sets up the store in this schema, or else in the session's default one."""
    values = {
        "schema": f"'{schema}'" if schema else "NULL",
        "format": FORMAT,
        "migration_count": MIGRATIONS,
        "control_job": f"'{CONTROL[0]}'",
        "control_key": f"'{CONTROL[1]}'",
        "inbox": f"'{INBOX}'",
        "hint_horizon": HINT_HORIZON,
        "replay_window": REPLAY_WINDOW,
    }
    steps = (f"IF applied < {n} THEN\n{_read(f'migrations/{n}')}END IF;" for n in range(1, MIGRATIONS + 1))
    functions = "\n".join(_read(f"functions/{name}") for name in _FUNCTIONS)
    script = _read("migrate").replace("{migrations}", "\n".join(steps)).replace("{functions}", functions)
    names = "|".join(re.findall(r"CREATE OR REPLACE \w+ (\w+)", functions))
    script = re.sub(rf"\b({names})\b", rf"\1{SUFFIX}", script)
    return re.sub(r"\{(\w+)\}", lambda placeholder: str(values[placeholder[1]]), script)


def _read(name: str) -> str:
    return (files(__package__) / "sql" / f"{name}.sql").read_text(encoding="utf-8")
