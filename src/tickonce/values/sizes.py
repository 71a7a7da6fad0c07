"""Amounts of memory, as people write them."""

import re
from typing import Final

from tickonce.errors import InvalidValue
from tickonce.values.checks import shown

LEAST_MEMORY: Final = 20_000_000

_SIZE: Final = re.compile(r"(\d{1,15}(?:\.\d{1,9})?) ?(?:([kmgt])(i?))?b?", re.IGNORECASE | re.ASCII)


def memory_bytes(size: int | str) -> int:
    """As in Kubernetes, "2G" and "2GB" count in thousands, and "2Gi" and "2GiB" in 1,024s."""
    if not isinstance(size, int | str) or not (match := _SIZE.fullmatch(str(size).strip())):
        raise InvalidValue(f'max_memory={shown(size)} is not a size. Write it as "500MB", "2GB" or "1.5GiB".')
    number, prefix, binary = match.groups("")
    count = int(float(number) * (1024 if binary else 1000) ** " kmgt".index(prefix.lower() or " "))
    if count < LEAST_MEMORY:
        raise InvalidValue(
            f'max_memory={shown(size)} is {count:,} bytes, less than Python itself takes. Give a size such as "500MB".'
        )
    return count


def format_size(count: int) -> str:
    return f"{count / 1e9:.3g} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"
