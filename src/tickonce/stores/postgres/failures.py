"""Turn what the driver and the server report into errors that say what to do."""

import re
from typing import Final

from tickonce.errors import IncompatibleStore, StoreError, StoreUnavailable
from tickonce.stores.postgres.schema import FORMAT

NOT_SET_UP: Final = frozenset({"3F000", "42883", "42P01", "TK002"})
"""The SQLSTATEs for a missing schema, procedure or table, and for an empty `tickonce_format`."""

_NEWER_FORMAT: Final = "TK001"
_READ_ONLY: Final = "25006"
_NO_PRIVILEGE: Final = "42501"
# Connection, rollback (such as a deadlock), resources, lock timeout, shutdown or cancellation, and I/O.
_PASSING: Final = ("08", "40", "53", "55P03", "57", "58")
# libpq gives no SQLSTATE for a refused login.
_REFUSED_LOGIN: Final = (
    r"authentication failed|no password supplied|pg_hba\.conf|(role|database) \".*\" does not exist"
    r"|no such (user|database)|not permitted to log in|permission denied for database"
    r"|certificate verify failed|does not support SSL|invalid \S+ value"
)


def explain(server: str, sqlstate: str | None, message: str) -> StoreError:
    """Return the error for a failure. Its `sqlstate` is None if it did not come from a statement."""
    said = " ".join(message.split()).rstrip(".")
    if sqlstate == _NEWER_FORMAT:
        return IncompatibleStore(f"Cannot use {server}: {said}, and this release knows {FORMAT}. Upgrade tickonce.")
    if sqlstate == "TK002":
        return StoreError(f"{server} has no tickonce tables. Check the URL, or run `tickonce migrate`.")
    if sqlstate == _READ_ONLY or "session is read-only" in said:
        return StoreError(f"Cannot use {server}: it is read-only, as a replica is. Connect to the primary.")
    if sqlstate == _NO_PRIVILEGE:
        return StoreError(
            f"Cannot use {server}: {said}. Run `tickonce migrate` as a role that may create tables, or apply the "
            "output of `tickonce migrate --sql`. Then grant this role USAGE on the schema, and SELECT, INSERT, "
            "UPDATE and DELETE on the tickonce_* tables."
        )
    if re.search(_REFUSED_LOGIN, said):
        return StoreError(f"Cannot log in to {server}: {said}. Check the user, password, database and options.")
    if sqlstate is None or sqlstate.startswith(_PASSING):
        return StoreUnavailable(f"Cannot use {server} at the moment: {said}.")
    return StoreError(f"Cannot use {server}: {said} (SQLSTATE {sqlstate}).")
