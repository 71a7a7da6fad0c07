"""Turn what the driver and the server report into errors that say what to do."""

from typing import Final

from tickonce.errors import StoreError, StoreUnavailable

NO_TABLE: Final = 1146
SECOND_ROW: Final = 1172
DEADLOCK: Final = 1213
READ_ONLY: Final = 1290
NO_PRIVILEGE: Final = {1142, 1143, 1227}

_READ_ONLY: Final = {READ_ONLY, 1792, 1836}
_REFUSED_LOGIN: Final = {1044, 1045, 1049, 1129, 1130, 1251, 1698, 1820, 1862, 2026, 2059, 3118, 3159, 4151}
_STATEMENT_LOG: Final = 1665
_PASSING: Final = frozenset(
    {2002, 2003, 2006, 2013, 2055, 1158, 1159, 1160, 1161, 1927, 4031}  # the connection
    | {1053, 1047, 1180, 1317, 3100, 3101}  # a shutdown, or a cluster that cannot commit
    | {1205, DEADLOCK, 1412, 1969, 3024}  # a lock or a time limit
    | {1021, 1037, 1038, 1040, 1041, 1114, 1203, 1206, 1226}  # resources
)


def code_of(error: BaseException) -> int:
    """The server's or the driver's number for an error, or 0."""
    code = error.args[0] if error.args and not isinstance(error, OSError) else 0
    return code if isinstance(code, int) else 0


def explain(server: str, code: int, message: str) -> StoreError:
    said = " ".join(message.split()).rstrip(".")
    if code in _READ_ONLY:
        return StoreError(f"Cannot use {server}: it is read-only, as a replica is. Connect to the primary.")
    if code == SECOND_ROW:
        return StoreError(
            f"Cannot use {server}: a request reached a session that lacks the store's settings, as behind a proxy that "
            "shares sessions. Connect to the server itself, or turn the proxy's multiplexing off."
        )
    if code == NO_TABLE:
        return StoreError(f"{server} has no tickonce tables. Check the URL, or run `tickonce migrate`.")
    if code in NO_PRIVILEGE:
        return StoreError(
            f"Cannot use {server}: {said}. Run `tickonce migrate` as a user that may create tables, or apply the "
            "output of `tickonce migrate --sql`. Then grant this user SELECT, INSERT, UPDATE and DELETE on the "
            "tickonce_* tables."
        )
    if "CERTIFICATE_VERIFY_FAILED" in said:
        return StoreError(
            f"Cannot log in to {server}: {said}. Set ssl_ca to the certificate of the server's authority, and connect "
            "by the name on the server's own. To check the authority but not the name, set ssl_mode=VERIFY_CA."
        )
    if code in _REFUSED_LOGIN:
        return StoreError(f"Cannot log in to {server}: {said}. Check the user, password, database and options.")
    if code == _STATEMENT_LOG:
        return StoreError(f"Cannot use {server}: it has binlog_format = STATEMENT. Set that to ROW or MIXED.")
    if not code or code in _PASSING:
        return StoreUnavailable(f"Cannot use {server} at the moment: {said}.")
    return StoreError(f"Cannot use {server}: {said} (error {code}).")
