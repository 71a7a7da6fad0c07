"""The comment that names the next line and sets its options: `# tickonce: name=backup timeout=2h`."""

import re
import shlex
from typing import Any, Final

from tickonce.errors import InvalidValue
from tickonce.registry.limits import Limit
from tickonce.registry.options import JobOptions
from tickonce.values.checks import check_choice, shown, suggest

DIRECTIVE: Final = re.compile(r"#+\s*tickonce\s*:(.*)", re.IGNORECASE)

_NOT_FOR_COMMANDS: Final = ("when", "isolation", "max_memory", "after")
_KNOWN: Final = (
    "name",
    *(each for each in JobOptions.__annotations__ if each not in _NOT_FOR_COMMANDS),
    "running",
    "rate",
)


def read_directive(text: str) -> dict[str, Any]:
    """Return the name and options that follow `tickonce:`, typed as `Scheduler.command` takes them."""
    try:
        words = shlex.split(text)
    except ValueError:
        raise InvalidValue("The tickonce comment has an unfinished quote or escape. Close it.") from None
    settings: dict[str, Any] = {}
    for word in words:
        option, equals, value = word.partition("=")
        if not equals or not value:
            raise InvalidValue(f"{shown(word)} is not option=value. Write: # tickonce: name=backup timeout=2h")
        if option == "after":
            raise InvalidValue("A line has its own times. Name this one, and declare what runs after it in Python.")
        if option not in _KNOWN:
            raise InvalidValue(
                f"{shown(option)} is not an option.{suggest(option[:100], _KNOWN)} Options: {', '.join(_KNOWN)}."
            )
        if option in settings:
            raise InvalidValue(f"{option}= is given twice. Keep one.")
        settings[option] = _typed(option, value)
    if limit := {option: settings.pop(option) for option in ("running", "rate", "limit") if option in settings}:
        settings["limit"] = Limit(running=limit.get("running"), rate=limit.get("rate"), name=limit.get("limit"))
    return settings


def _typed(option: str, value: str) -> object:
    if option in ("name", "limit", "rate"):
        return value
    if option in ("tags", "wait_for", "requires"):
        return tuple(value.split(","))
    if option == "overlap":
        return check_choice(value.lower(), option, ("true", "false")) == "true"
    if option == "backoff" and "," in value:
        return tuple(map(_number_or_text, value.split(",")))
    return _number_or_text(value)


def _number_or_text(value: str) -> int | str:
    return int(value) if re.fullmatch("[0-9]{1,18}", value) else value
