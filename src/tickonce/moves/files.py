"""The format of an export: a header, records, history rows from the newest, and a trailer, each a line of JSON."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from hashlib import sha256
from typing import IO, Final

from msgspec import Struct, json

from tickonce.errors import InvalidValue
from tickonce.values.payloads import UNDECODABLE

FORMAT: Final = 1
_LONGEST_LINE: Final = 64_000_000
_AGAIN: Final = "Export it again, and copy the file as it is. Nothing was changed."


class Header(Struct, tag="tickonce"):
    format: int
    release: str
    namespace: str
    is_live: bool = False
    """Workers were running jobs, so the store has moved on since."""


class RowLine(Struct, tag="row", gc=False):
    job: str
    key: str
    status: str
    at: int
    tick: int
    body: str


class RecordLine(Struct, tag="record", gc=False):
    job: str
    key: str
    lane: str
    due_at: int
    body: str


class Trailer(Struct, tag="end"):
    records: int
    rows: int
    tokens_below: int
    """Every fencing token that the store has given out is lower."""
    sha256: str
    """Of the lines before it, without their endings."""


_decode: Final = json.Decoder(Header | RowLine | RecordLine | Trailer).decode
_encode: Final = json.Encoder().encode


class Writer:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.digest = file, sha256()

    def write(self, lines: list[Header | RowLine | RecordLine | Trailer]) -> None:
        encoded = list(map(_encode, lines))
        self.digest.update(b"".join(encoded))
        self._file.write(b"\n".join([*encoded, b""]))


class Reader:
    """Each pass starts from the top, and raises `InvalidValue` unless the file is whole."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self._file, self._name = file, name
        self.trailer = Trailer(0, 0, 0, "")
        self.is_live = False
        """Both are known after the first pass."""

    def __iter__(self) -> Iterator[RowLine | RecordLine]:
        digest, trailer = sha256(), None
        self._file.seek(0)
        texts = enumerate(iter(lambda: self._file.readline(_LONGEST_LINE), b""), 1)
        for place, (number, text) in enumerate((n, each.strip()) for n, each in texts if not each.isspace()):
            try:
                line = _decode(text := text.removeprefix(BOM_UTF8))
            except UNDECODABLE as error:
                if not place and not text.startswith(b'{"type":"tickonce"'):
                    raise self._foreign() from None
                raise InvalidValue(f"{self._name}, line {number}, is damaged or cut short: {error}. {_AGAIN}") from None
            if not place:
                self._check_header(line)
            elif trailer is not None or isinstance(line, Header):
                raise InvalidValue(f"{self._name}, line {number}, is from another export. Import one at a time.")
            if isinstance(line, Trailer):
                trailer = line
                continue
            digest.update(text)
            if not isinstance(line, Header):
                yield line
        if trailer is None:
            raise InvalidValue(f"{self._name} is cut short: its last line is missing. {_AGAIN}")
        if trailer.sha256 != digest.hexdigest():
            raise InvalidValue(f"{self._name} has changed since it was exported. {_AGAIN}")
        self.trailer = trailer

    def _check_header(self, line: object) -> None:
        if not isinstance(line, Header):
            raise self._foreign()
        if line.format != FORMAT:
            raise InvalidValue(f"{self._name} has format {line.format}. Import it with tickonce {line.release}.")
        self.is_live = line.is_live

    def _foreign(self) -> InvalidValue:
        return InvalidValue(
            f"{self._name} is not from `tickonce export`, or is compressed, or is no longer UTF-8. {_AGAIN}"
        )
