"""Which failures count as one problem: those whose errors differ only in ids and numbers."""

import re
from typing import Final, Literal
from zlib import crc32

from tickonce.values.tracebacks import with_public_name

MOST_CAUSES: Final = 10
OTHERS: Final = "others"
"""Stands for all of a job's causes beyond the most common."""

Group = tuple[Literal["failing", "lost"], str]
"""A kind of failure, and a cause."""

_LONGEST: Final = 200
_TYPE: Final = re.compile(r"[\w.]+(: |$)")
_KEY: Final = re.compile(r"(?<![\w-])\0(?![\w-])")
# An email address, a word with a digit, or an id such as cus_NffrFeUf. Other text stays, even in quotes: one answer
# of an API may differ from another only there.
_ID: Final = r"(?:[\w.+-]++@[\w-]++\.[\w.-]*\w|(?=[\w-]*\d|[a-z]++_\w*[A-Z])[\w-]++)"
_IDS: Final = re.compile(rf"(?<![\w-]){_ID}(?:[.,:] ?{_ID})*")


def type_of(error: str) -> str:
    """What comes before the message, such as "S3Error: ". It is empty if the error is no exception."""
    return found[0] if (found := _TYPE.match(error)) else ""


def cause_of(error: str, key: str = "") -> str:
    """An error's first line, with # for each id and number in its message. The schedule's key is an id too."""
    error = with_public_name(error)  # release 0.2.0 stores the module too
    start = type_of(error)
    message = error.removeprefix(start)
    if key and key in message:
        message = _KEY.sub("#", message.replace(key, "\0")).replace("\0", key)
    return (start + _IDS.sub("#", message))[:_LONGEST].rstrip()


def digest_of(cause: str) -> str:
    """Tells a cause from others where its text must not go. Given a digest, it returns that."""
    return cause if cause == OTHERS or re.fullmatch("[0-9a-f]{8}", cause) else f"{crc32(cause.encode()):08x}"
