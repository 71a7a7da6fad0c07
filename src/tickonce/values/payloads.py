"""Args and state, as the JSON that the store keeps."""

from math import isfinite
from typing import Any, Final

from msgspec import MsgspecError, Raw, json, to_builtins

from tickonce.errors import InvalidValue

MAX_PAYLOAD_BYTES: Final = 256 * 1024
MAX_DEPTH: Final = 100

UNDECODABLE: Final = (MsgspecError, RecursionError, UnicodeError)
"""What reading stored JSON may raise."""


def _dump_model(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    raise TypeError(f"a {type(value).__name__} has no JSON form")


def load_model(kind: Any, value: Any) -> Any:
    """Teach msgspec to read Pydantic models."""
    if hasattr(kind, "model_validate"):
        return kind.model_validate(value)
    raise TypeError(f"a {getattr(kind, '__name__', kind)} cannot be made from JSON")


_encode = json.Encoder(order="deterministic").encode


def encode_payload(value: object, what: str) -> Raw:
    try:
        plain = to_builtins(value, str_keys=True, enc_hook=_dump_model)
        encoded = _encode(plain)
        if b"null" in encoded or encoded.count(b"[") + encoded.count(b"{") > MAX_DEPTH:  # NaN comes out as null
            _check(plain, MAX_DEPTH)
    except RecursionError:
        raise InvalidValue(
            f"{what} nest more than {MAX_DEPTH} deep as JSON, or hold themselves. Flatten them, or pass them as text."
        ) from None
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidValue(
            f"{what} cannot be stored as JSON: {error}. Pass plain data, such as an id to look the object up by."
        ) from None
    if len(encoded) > MAX_PAYLOAD_BYTES:
        raise InvalidValue(
            f"{what} come to {len(encoded):,} bytes of JSON, and the limit is {MAX_PAYLOAD_BYTES:,}. "
            "Keep the data elsewhere and pass its id."
        )
    return Raw(encoded)


def _check(value: object, depth_left: int) -> None:
    if isinstance(value, float) and not isfinite(value):
        raise ValueError(f"{value} has no JSON form")
    if isinstance(value, dict | list | tuple):
        if not depth_left:
            raise RecursionError
        for item in value.values() if isinstance(value, dict) else value:
            _check(item, depth_left - 1)
