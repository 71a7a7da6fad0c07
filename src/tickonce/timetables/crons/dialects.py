"""Reads an expression as its author's tool would. Where tools disagree, the author has to say which it was."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple, get_args

from tickonce.errors import InvalidValue
from tickonce.timetables.crons import syntax
from tickonce.timetables.crons.rule import cron_rule
from tickonce.timetables.crons.scatter import unscatter
from tickonce.timetables.filters import NO_FILTERS, Filters
from tickonce.timetables.intervals import Interval
from tickonce.timetables.rule import Rule
from tickonce.timetables.unions import Side, union
from tickonce.values.checks import check_choice, shown
from tickonce.values.times import duration_ms, zone_name

Dialect = Literal["quartz", "spring", "aws"]

ZONE_PREFIX = r"(?:CRON_)?TZ=(\S+)[ \t]+"

_LONGEST = 1000
_MACROS = {
    "@hourly": "0 0 * * * *",
    "@daily": "0 0 0 * * *",
    "@midnight": "0 0 0 * * *",
    "@weekly": "0 0 0 * * 0",
    "@monthly": "0 0 0 1 * *",
    "@yearly": "0 0 0 1 1 *",
    "@annually": "0 0 0 1 1 *",
}
_SYSTEMD = re.compile(
    r"(?i)^(?:OnCalendar|minutely|hourly|daily|weekly|monthly|quarterly|semiannually|yearly|annually)\b"
    r"|^(?:[a-z.,-]+ +)?(?:[0-9*.,/]+[-~][0-9*.,/~-]+(?: +|$))?(?:[0-9*.,/]+:[0-9*.,/:]+(?: +\S+)?)?(?<=.)$"
)
_NOT_SYSTEMD = (
    'this looks like systemd\'s OnCalendar, which is not cron. Write Mon..Fri 09:30 as "30 9 * * mon-fri", '
    'and daily as "@daily". To require both a date and a weekday, add a filter such as .on("mon").'
)
_FIVE = "minute hour day-of-month month day-of-week"
_SHAPES: dict[Dialect | None, tuple[tuple[int, ...], str]] = {
    None: ((5, 6), f"5 fields ({_FIVE}) or 6 (seconds first)"),
    "quartz": ((6, 7), f"6 fields (second {_FIVE}) or 7 (a year last)"),
    "spring": ((6,), f"6 fields (second {_FIVE})"),
    "aws": ((6,), f"6 fields ({_FIVE} year)"),
}


class Reading(NamedTuple):
    """What an expression means."""

    rule: Rule
    filters: Filters = NO_FILTERS
    tz: str | None = None
    seconds_first: bool = False
    """It has six fields and no dialect, so the first was taken for seconds."""


def read_cron(expression: str, dialect: Dialect | None = None) -> Reading:
    """Read an expression, or refuse it with the cause and our spelling."""
    if not isinstance(expression, str) or len(expression) > _LONGEST:
        raise InvalidValue(
            f'cron: {shown(expression)} is not an expression. Give text such as "0 9 * * 1-5", '
            f"of at most {_LONGEST} characters."
        )
    if dialect is not None:
        check_choice(dialect, "cron: dialect", get_args(Dialect))
    try:
        return _read(expression.strip(), dialect)
    except InvalidValue as error:
        cause = _NOT_SYSTEMD if _SYSTEMD.search(expression.strip()) else error
        raise InvalidValue(f"cron: {shown(expression)}: {cause}") from None


@lru_cache(maxsize=16_384)
def _read(text: str, dialect: Dialect | None) -> Reading:
    if prefix := re.match(ZONE_PREFIX, text):
        rule, filters, tz, seconds_first = _read(text[prefix.end() :], dialect)
        if tz is not None:
            raise InvalidValue("it names a zone twice. Keep one.")
        return Reading(rule, filters, zone_name(prefix[1]), seconds_first)
    if "|" in text:
        return _either([_read(side.strip(), dialect) for side in text.split("|")])
    if text.startswith("@"):
        return Reading(_macro(text))
    if wrapped := re.fullmatch(r"(?i)(cron|rate|at) *\((.*)\)", text):
        if dialect != "aws":
            raise _needs_dialect(f"{wrapped[1]}(...) is how AWS writes a schedule", "aws")
        if wrapped[1].lower() != "cron":
            return Reading(_aws_call(wrapped[1].lower(), wrapped[2].strip()))
        text = wrapped[2]
    fields = text.split()
    if dialect is None:
        _refuse_other_dialects(fields)
    if len(fields) not in _SHAPES[dialect][0]:
        raise InvalidValue(f"expected {_SHAPES[dialect][1]}, not {len(fields)}.")
    if dialect is not None:
        return _translate(["0", *fields] if dialect == "aws" else fields, dialect)
    return Reading(cron_rule(fields if len(fields) == 6 else ["0", *fields]), seconds_first=len(fields) == 6)


def _either(sides: Sequence[Reading]) -> Reading:
    if any(side.tz for side in sides):
        raise InvalidValue("a timetable has one zone. Name it once, at the very start.")
    rule, filters, _ = union(Side(side.rule, side.filters) for side in sides)
    return Reading(rule, filters, seconds_first=any(side.seconds_first for side in sides))


def _macro(text: str) -> Rule:
    name, *rest = text.lower().split(maxsplit=1)
    if name == "@every" and rest:
        return Interval(duration_ms(rest[0], "@every"), from_finish=False)
    if rest or name not in _MACROS:
        raise InvalidValue(f"there is no such macro. Use one of {', '.join(_MACROS)}, @every 5m, or Job.once().")
    return cron_rule(_MACROS[name].split())


def _aws_call(name: str, argument: str) -> Rule:
    if name == "at":
        raise InvalidValue("at(...) is a single time. Write at(datetime(..., tzinfo=...)), or use Job.once(at=...).")
    if not (rate := re.fullmatch("(?i)([0-9]+) +(minute|hour|day)s?", argument)):
        raise InvalidValue(f"{shown(argument)} is not a rate. Give a whole number and minutes, hours or days.")
    return Interval(duration_ms(rate[1] + rate[2][0].lower(), "rate"), from_finish=False)


def _needs_dialect(cause: str, dialect: Dialect) -> InvalidValue:
    return InvalidValue(f'{cause}. Pass dialect="{dialect}", or to a command, --dialect {dialect}.')


def _refuse_other_dialects(fields: Sequence[str]) -> None:
    if len(fields) == 7:
        raise _needs_dialect("7 fields, with seconds first and a year last, are Quartz's form", "quartz")
    if len(fields) == 6 and ("?" in (fields[2], fields[4]) or re.match("[0-9]{4}", fields[5])):
        raise _needs_dialect("6 fields, with minutes first and a year last, are AWS's form", "aws")
    if len(fields) not in (5, 6):
        return
    if fields[-3] == "?" and re.search(r"(?:^|[,-])(?:[0-9]|\*/|L$)", fields[-1].upper()):
        raise InvalidValue(
            f"with ?, the day of the week {shown(fields[-1])} could count Sunday as 1, as Quartz and AWS do, or "
            'Monday, as Spring and Unix do. Write day names, such as MON-FRI; or pass dialect="quartz", "spring" or '
            '"aws"; or for the numbers of Unix, write * in place of ?.'
        )
    if ours := unscatter(fields):
        spread = f', and give the job spread="{ours.spread}" to delay it by a share of that' if ours.spread else ""
        raise InvalidValue(
            f'H and ~ pick a value for each job, which a timetable cannot. Write "{ours.expression}"{spread}.'
        )


def _translate(fields: Sequence[str], dialect: Dialect) -> Reading:
    """Six fields with seconds first, and perhaps a year."""
    # These tools let a step stand alone, as in /5.
    second, minute, hour, day, month, written, *year = (re.sub("(?<![^,])/", "*/", field) for field in fields)
    hour = "*" if hour in ("0/1", "0-23") else hour  # every hour includes the one that the clocks repeat
    _refuse_quirks(day, month, written, dialect)
    weekday = _unix_weekdays(written, dialect)
    if day in ("*", "?") or weekday == "*":
        return Reading(cron_rule([second, minute, hour, day, month, weekday, *year]))
    if dialect != "spring":
        raise InvalidValue(
            f"this dialect takes a day of the month or a day of the week, not both {shown(day)} and {shown(written)}. "
            'Write ? for one. To require both, add a filter such as .on("fri").'
        )
    # Spring needs both days to match, where Unix takes either.
    return _both_days([second, minute, hour, day, month], weekday, written)


def _refuse_quirks(day: str, month: str, weekday: str, dialect: Dialect) -> None:
    """Spellings that these tools accept, and then do not read as their manuals say."""
    if dialect == "quartz" and (stepped := re.search("(?i)[A-Z]{3}/[0-9]+", f"{month} {weekday}")):
        raise InvalidValue(
            f"Quartz ignores a step after a name, as in {shown(stepped[0])}. "
            "To keep its times, leave the step out. To take the step, write numbers, such as 1/3."
        )
    late_days = {"quartz": "29|30|31", "spring": "28|29|30|31"}.get(dialect)
    if late_days and (late := re.search(f"(?i)(?<![0-9-])(?:{late_days})W", day)):
        raise InvalidValue(
            f"{dialect.title()} lets {shown(late[0])} stray past the end of a month. Write LW for the last weekday, "
            "or leave the dialect out for the nearest weekday within each month that has that day."
        )


def _both_days(fields: Sequence[str], weekday: str, written: str) -> Reading:
    """Five fields with seconds first, on those of their days that also match a day-of-week field."""
    *clock, day, month = fields
    days = [syntax.expand(term, 1, 31, 31) for term in day.split(",")]
    sides = []
    if plain := [term for term in weekday.split(",") if not re.search("[L#]", term)]:
        numbers = (number for term in plain for number in syntax.expand(term, 0, 7, 7) or ())
        sides.append(Side(cron_rule([*fields, "*"]), Filters(frozenset((number - 1) % 7 for number in numbers))))
    for term in set(weekday.split(",")).difference(plain):
        if term.endswith("L") or None in days:
            raise InvalidValue(
                f"Spring needs both {shown(day)} and {shown(written)} to match, which cron cannot say. "
                "Write ? for one of them, or use rrule() with BYMONTHDAY and BYDAY."
            )
        # The first Saturday is the one among the days 1 to 7, and so on.
        if in_week := [each for some in days for each in some or () if (each + 6) // 7 == int(term[2])]:
            rule = cron_rule([*clock, syntax.compact(in_week), month, "*"])
            sides.append(Side(rule, Filters(frozenset({(int(term[0]) - 1) % 7}))))
    if not sides:
        raise InvalidValue(
            f"it never fires: Spring needs both days to match, and {shown(written)} is never {shown(day)}."
        )
    either = union(sides)
    return Reading(either.rule, either.filters)


def _unix_weekdays(written: str, dialect: Dialect) -> str:
    """A day-of-week field with Unix's numbers, and with its steps spelt out, as they begin on another day there."""
    if written in ("*", "?"):
        return "*"
    sunday = 0 if dialect == "spring" else 1
    field = syntax.WEEKDAY if dialect == "spring" else syntax.WEEKDAY_FROM_1
    days: set[int] = set()
    in_month = []
    for term in syntax.with_numbers(syntax.WEEKDAY, written, sunday).split(","):
        # Spring's * runs from Monday, which is 1, and Quartz's L alone is the week's last day.
        term = re.sub(r"^\*", "1-7", "7" if term == "L" and sunday else term)
        nth = re.fullmatch("([0-9])(L|#[1-5])", term)
        if not (values := syntax.expand(nth[1] if nth else term, sunday, 7, 7)):
            raise syntax.invalid(field, written)
        if nth:
            in_month.append(f"{values[0] - sunday}{nth[2]}")
        else:
            days.update(value - sunday for value in values)
    return "*" if len(days) == 7 else ",".join(filter(None, [syntax.compact(days), *in_month]))
