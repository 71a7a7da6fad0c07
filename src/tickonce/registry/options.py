"""A job's options. Each is listed once, with how it is checked and how it is shown.

Its checked value is kept in the field of the same name in `Rules`, if it decides what runs, or else in `Options`.
"""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from typing import Annotated, Any, Literal, NamedTuple, Protocol, TypedDict, get_args, get_type_hints

from msgspec.structs import asdict

from tickonce.errors import InvalidValue
from tickonce.policy.formats import Options
from tickonce.policy.names import check_job_name
from tickonce.policy.rules import Delivery, Missed, OnFailure, Rules
from tickonce.registry.limits import Limit
from tickonce.registry.settings import Retention, as_retention
from tickonce.timetables.periods import PeriodUnit
from tickonce.values.checks import as_names, check_choice, check_count, check_text, shown, suggest
from tickonce.values.sizes import format_size, memory_bytes
from tickonce.values.times import Duration, duration_ms, format_duration


class Option(NamedTuple):
    read: Callable[[Any, str], Any]
    """Given the value as a user wrote it, and the option's name, returns the value to keep."""
    show: Callable[[Any], str] | None = str
    """Turns the kept value into text for the command and the dashboard."""


class Named(Protocol):
    """A job, where another job's options refer to it."""

    name: str


def _one_of(choices: object) -> Option:
    return Option(lambda value, name: check_choice(value, name, get_args(choices)))


def _as_given(value: object, name: str) -> object:
    return value


def _flag(value: object, name: str) -> bool:
    if not isinstance(value, bool):
        raise InvalidValue(f"{name}={shown(value)} is not True or False.")
    return value


def _waits(value: Duration | Sequence[Duration], name: str) -> int | tuple[int, ...]:
    if isinstance(value, str) or not isinstance(value, Sequence):
        return duration_ms(value, name, allow_zero=True)
    if not 1 <= len(value) <= 100:
        raise InvalidValue(f"{name} lists {len(value)} delays. List 1 to 100; the last one repeats.")
    return tuple(duration_ms(delay, name, allow_zero=True) for delay in value)


def _show_waits(waits: int | tuple[int, ...]) -> str:
    return ", ".join(map(format_duration, waits if isinstance(waits, tuple) else (waits,)))


def _job_name(value: object, name: str) -> str:
    if not isinstance(job := getattr(value, "name", value), str):
        raise InvalidValue(f"{name}={shown(value)} is not one job. Give a Job or its name; for several, chain them.")
    return check_job_name(job)


def _job_names(value: object, name: str) -> tuple[str, ...]:
    given = value if isinstance(value, list | tuple | set | frozenset) else [value]
    names = [getattr(job, "name", job) for job in given]
    if not all(isinstance(job, str) for job in names):
        raise InvalidValue(f"{name}={shown(value)} does not name jobs. Give a Job or its name, or a list of them.")
    return tuple(sorted(set(map(check_job_name, names))))


def read_labels(value: str | Iterable[str], name: str) -> tuple[str, ...]:
    labels = sorted({check_text(label, "The label", 200) for label in as_names(value, name)})
    for label in labels:
        if "," in label or label.split() != [label]:
            raise InvalidValue(f"{name}: {label!r} is not one label. A label has no spaces or commas, so list them.")
    return tuple(labels)


def _log_level(level: str | int, name: str) -> int:
    if type(level) is int and level >= 0:
        return level
    known = logging.getLevelNamesMapping()
    return known[check_choice(level.upper() if isinstance(level, str) else str(level), name, list(known))]


def _tags(value: str | Iterable[str], name: str) -> tuple[str, ...]:
    return tuple(sorted({check_text(tag, "The tag", 200) for tag in as_names(value, name)}))


_DURATION = Option(duration_ms, format_duration)


class JobOptions(TypedDict, total=False):
    """The keyword options of `job`, `command` and `Jobs`."""

    missed: Annotated[Missed, _one_of(Missed)]
    """Of ticks that were missed, run the `"latest"` (the default), `"all"`, or `"skip"` those later than `grace`."""
    once_per: Annotated[PeriodUnit | None, _one_of(PeriodUnit)]
    """Each key gets at most one tick in each `"day"`, `"week"`, `"month"`, `"quarter"` or `"year"`."""
    grace: Annotated[Duration, _DURATION]
    """How late a start may be before it is a problem. One minute by default."""
    lookback: Annotated[Duration | None, _DURATION]
    """Ticks older than this are never caught up."""
    delivery: Annotated[Delivery, _one_of(Delivery)]
    """After a crash, `"at_least_once"` (the default) runs the tick again and `"at_most_once"` records it as lost."""
    overlap: Annotated[bool, Option(_flag)]
    """Let a tick start while the one before still runs."""
    retries: Annotated[int, Option(partial(check_count, minimum=0))]
    """How many more attempts a failed tick gets."""
    backoff: Annotated[Duration | Sequence[Duration], Option(_waits, _show_waits)]
    """The wait before the first retry (10 s by default), which doubles up to an hour; or each retry's own wait."""
    on_failure: Annotated[OnFailure, _one_of(OnFailure)]
    """When a tick has failed for good, `"continue"` (the default), or `"hold"` the schedule for a person."""
    timeout: Annotated[Duration | None, _DURATION]
    """How long a run may take."""
    spread: Annotated[Duration | None, Option(partial(duration_ms, allow_zero=True), format_duration)]
    """Delay each key's ticks by its own stable share of this window."""
    max_per_worker: Annotated[int | None, Option(check_count)]
    """The most runs of this job at once in one worker."""
    limit: Annotated[Limit | Sequence[Limit] | None, Option(_as_given, None)]
    """The most runs at once, or starts in a stretch of time, in the whole cluster. A run needs room under each."""
    wait_for: Annotated[Named | str | Sequence[Named | str] | None, Option(_job_names, ", ".join)]
    """Start a tick only once every tick of these jobs that was due by its time is over."""
    requires: Annotated[str | Iterable[str] | None, Option(read_labels, ", ".join)]
    """Run only on workers that were started with these labels."""
    after: Annotated[Named | str | None, Option(_job_name)]
    """Run once for each tick of that job that succeeds, with its key, its time and its args."""
    isolation: Annotated[Literal["process"] | None, _one_of(Literal["process"])]
    """Run the handler in a child process, which can be killed, and whose crash fails only that run."""
    max_memory: Annotated[int | str | None, Option(lambda value, name: memory_bytes(value), format_size)]
    """With `isolation="process"`: the most memory that a run may take, in bytes or such as `"2GB"`."""
    capture_logs: Annotated[str | int | None, Option(_log_level, logging.getLevelName)]
    """Keep the end of each run's own log records from this level up, such as `"INFO"`, as its output."""
    retention: Annotated[Retention | int | Duration | None, Option(lambda value, name: as_retention(value), None)]
    """How much history this job keeps, in place of what the scheduler says."""
    when: Annotated[Callable[..., object] | None, Option(_as_given, None)]
    """Asked before each run; a false answer records a skip. It takes what a handler may take."""
    tags: Annotated[str | Iterable[str], Option(_tags, None)]
    """Names for `start(only=, exclude=)`."""


@cache
def _known() -> dict[str, tuple[Option, bool]]:
    """Each option, and whether it may be None."""
    hints = {name: get_args(hint) for name, hint in get_type_hints(JobOptions, include_extras=True).items()}
    return {name: (option, type(None) in get_args(kind)) for name, (kind, option) in hints.items()}


def read_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """Check options as a user wrote them, and return the values to keep. Those of `Rules` are under `rules`."""
    known, values = _known(), {}
    for name, value in given.items():
        if name not in known:
            names = list(known)
            raise InvalidValue(f"{name}= is not an option of a job.{suggest(name, names)} Options: {', '.join(names)}.")
        option, may_be_none = known[name]
        if value is not None or not may_be_none:
            values[name] = option.read(value, name)
    # A default that is spelt out would be stored, and the same job would then look like another release's.
    own = ((name, values.pop(name, default), default) for name, default in asdict(Rules()).items())
    rules = Rules(**{name: value for name, value, default in own if value != default})
    return values | {"rules": rules}


def show_options(options: Options) -> dict[str, str]:
    """Return the options that apply to a job as text, by the names that they have in code."""
    texts = {}
    for name, (option, _) in _known().items():
        value = getattr(options.rules if name in Rules.__struct_fields__ else options, name, None)
        is_off = value is None or value is False or value == () or (name == "spread" and not value)
        if option.show is not None and not is_off and (name != "backoff" or options.rules.retries):
            texts[name] = option.show(value)
    return texts
