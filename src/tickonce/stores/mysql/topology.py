"""Whether a server's place among others lets it give each tick out once."""

import re
from collections.abc import Mapping
from typing import Final

_OLDEST_MYSQL: Final = (8, 0)
_OLDEST_MARIADB: Final = (10, 6)


def objection(version: str, facts: Mapping[str, str]) -> str | None:
    """Say why a server cannot be used, if so. `facts` are the rows of the block `facts`, by name in lower case."""
    oldest = _OLDEST_MARIADB if "MariaDB" in version else _OLDEST_MYSQL
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < oldest or re.search("Vitess|TiDB", version):
        return f"it is version {version}. tickonce needs MySQL 8 or MariaDB 10.6, or later."
    if facts.get("group_replication_group_name") and facts.get("group_replication_single_primary_mode") == "OFF":
        return (
            "it is in multi-primary Group Replication, where locks hold on one member only, so a tick could run "
            "twice. Switch the group to single-primary mode, or use another store."
        )
    if _is_plain_replica(facts):
        return (
            "it is a replica that takes writes, so it would give out its primary's ticks again. Connect to the "
            "primary. If the store is this server's alone, name its tables in replicate_wild_ignore_table."
        )
    return None


def is_galera(facts: Mapping[str, str]) -> bool:
    return facts.get("wsrep_on") == "ON"


def _is_plain_replica(facts: Mapping[str, str]) -> bool:
    """The active server of a pair also replicates, but from a server that follows it. Only MariaDB tells any user."""
    has_filters = any(value for name, value in facts.items() if re.match(r"replicate_(wild_)?(do|ignore)_", name))
    return facts.get("slave_running") == "ON" and facts.get("slaves_connected") == "0" and not has_filters
