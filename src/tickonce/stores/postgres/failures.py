"""Turn what the driver and the server report into errors that say what to do."""

import re
from typing import Final

from tickonce.errors import ConfigurationError, IncompatibleStore, StoreError, StoreUnavailable, TickonceError
from tickonce.stores.postgres.schema import FORMAT

NOT_SET_UP: Final = frozenset({"3F000", "42883", "42P01", "TK002"})
"""The SQLSTATEs for a missing schema, procedure or table, and for an empty `tickonce_format`."""

READ_ONLY: Final = "25006"
BAD_ROLE: Final = frozenset({"22023", "42501"})

_NEWER_FORMAT: Final = "TK001"
_NO_PRIVILEGE: Final = "42501"
# Connection, rollback (such as a deadlock), resources, lock timeout, shutdown or cancellation, and I/O.
_PASSING: Final = ("08", "40", "53", "55P03", "57", "58")
# libpq gives no SQLSTATE for a refused login.
_REFUSED_LOGIN: Final = (
    r"authentication failed|no password supplied|pg_hba\.conf|(role|database) \".*\" does not exist"
    r"|no such (user|database)|not permitted to log in|permission denied for database"
    r"|certificate verify failed|does not support SSL|denied to set role"
)
# Nor does it for an option that it, the server or a pooler refuses.
_BAD_OPTION: Final = (
    r"invalid \S+ value|invalid port number|bad value for|could not match \d+ (port|host)|definition of service"
    r"|certificate file \".*\" does not exist|could not (read|load) \S+ (certificate|key) file|weak sslmode"
    r"|unrecognized configuration parameter|invalid value for parameter|invalid command-line argument"
    r"|unsupported startup parameter|unsupported options startup parameter|could not parse network address"
)


def explain(server: str, sqlstate: str | None, message: str, has_other_hosts: bool) -> TickonceError:
    """Return the error for a failure. Its `sqlstate` is None if it did not come from a statement."""
    said = " ".join(message.split()).rstrip(".")
    if sqlstate == _NEWER_FORMAT:
        return IncompatibleStore(f"Cannot use {server}: {said}, and this release knows {FORMAT}. Upgrade tickonce.")
    if sqlstate == "TK002":
        return StoreError(f"{server} has no tickonce tables. Check the URL, or run `tickonce migrate`.")
    if sqlstate == READ_ONLY and has_other_hosts:
        return StoreUnavailable(f"Cannot use {server} at the moment: its primary has become read-only.")
    if sqlstate == READ_ONLY or (sqlstate is None and "session is read-only" in said):
        return StoreError(f"Cannot use {server}: it is read-only, as a replica is. Connect to the primary.")
    if sqlstate == _NO_PRIVILEGE:
        return StoreError(
            f"Cannot use {server}: {said}. Run `tickonce migrate` as a role that may create tables, or apply the "
            "output of `tickonce migrate --sql`. Then grant this role USAGE on the schema, and SELECT, INSERT, "
            "UPDATE and DELETE on the tickonce_* tables."
        )
    if sqlstate in (None, "08001") and re.search(_BAD_OPTION, said):
        return ConfigurationError(f"{server} has an option that cannot be used: {said}. Correct or remove it.")
    if re.search(_REFUSED_LOGIN, said):
        return StoreError(f"Cannot log in to {server}: {said}. Check the user, password, database and options.")
    if sqlstate is None or sqlstate.startswith(_PASSING):
        return StoreUnavailable(f"Cannot use {server} at the moment: {said}.")
    return StoreError(f"Cannot use {server}: {said} (SQLSTATE {sqlstate}).")
