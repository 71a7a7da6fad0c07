"""Lists of keys on their way from and to spreadsheets."""

import csv
import io
import re
import sys
from pathlib import Path
from typing import Final

from tickonce import InvalidValue
from tickonce.policy.names import check_key
from tickonce.values.checks import shown

MOST_BYTES: Final = 100_000_000

_HEADING: Final = re.compile(r"(?:(?:customer|tenant|account|user)[ _-]?)?(?:keys?|ids?)", re.IGNORECASE)
_NUMBER_MANGLED: Final = re.compile(r"\d[.,]\d+E\+\d+")
# A spreadsheet would compute a cell that starts like a formula, and rewrite one that reads as a number, date or truth.
_NOT_TAKEN_AS_TEXT: Final = re.compile(
    r"[\W\d]|(?:true|false)$|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W?\d", re.IGNORECASE
)


def as_cell(key: str) -> str:
    """A leading apostrophe keeps a cell text. A key that has its own gets one too, so the first can always go."""
    return f"'{key}" if _NOT_TAKEN_AS_TEXT.match(key) or _HEADING.fullmatch(key) else key


def read_keys(path: Path) -> list[str]:
    """Read a key a line: as it is typed, or as a spreadsheet saves one column."""
    keys: list[str] = []
    for number, line in enumerate(io.StringIO(_text_of(path), newline=None), 1):
        try:
            cell = _cell_in(line)
            if keys and _HEADING.fullmatch(cell):
                raise InvalidValue(
                    f"{cell!r} seems to be a heading. Delete the lines above it, or if it is a key, write '{cell}"
                )
            if cell and not _HEADING.fullmatch(cell):
                keys.append(check_key(cell.removeprefix("'")))
        except (InvalidValue, csv.Error) as error:
            raise InvalidValue(f"{path}, line {number}: {error}") from None
    if not keys:
        raise InvalidValue(f"{path} has no keys. Write one a line.")
    return keys


def _text_of(path: Path) -> str:
    with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
        data = file.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise InvalidValue(f"{path} is larger than {MOST_BYTES // 1_000_000} MB. Give a file that has only keys.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidValue(f"{path}, line {line}: this is not UTF-8. Save the file as UTF-8 text.") from None


def _cell_in(line: str) -> str:
    """Empty for a line without a key."""
    text = line.strip().strip(",;\t ")  # the empty cells of a sheet with other columns
    if re.fullmatch(r'"(?:[^"]|"")*"', text):
        text = next(csv.reader([text]))[0].strip()
    elif re.search(r'[,;\t]|^"', text):
        raise InvalidValue(
            f"{shown(text)} seems to have several columns, or an open quote. "
            "Keep only the column of keys, and put a key that has a comma or a semicolon in double quotes."
        )
    if _NUMBER_MANGLED.fullmatch(text):
        raise InvalidValue(f"{text} is a number that a spreadsheet has rounded. Format the column of keys as text.")
    return "" if text == "sep=" or text.startswith("```") else text  # Excel's hint, and Markdown's fence
