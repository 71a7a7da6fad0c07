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
    """Only MariaDB tells any user. The active server of a pair replicates too, so signs of being a primary count."""
    has_filters = any(value for name, value in facts.items() if re.match(r"replicate_(wild_)?(do|ignore)_", name))
    is_followed = facts.get("slaves_connected") != "0"
    # This still shows while the standby has stopped following. A position is a list of `domain-server-number`.
    wrote_last = f"-{facts.get('server_id')}-" in facts.get("gtid_current_pos", "")
    return facts.get("slave_running") == "ON" and not (has_filters or is_followed or wrote_last)
