"""A release of the app, and how the ledger's plain values become tickonce's."""

from typing import NamedTuple

from tickonce import at, cron, daily, every, monthly, rrule, weekly
from tickonce.values.times import from_ms

WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")

HANDLERS = {
    ("tenant",): lambda tenant=None: None,
    ("tenant", "plan"): lambda tenant=None, plan=None: None,
    ("account",): lambda account=None: None,
    ("tenant", "plan", "account"): lambda tenant=None, plan=None, account=None: None,
}
"""By their parameters."""


class Release(NamedTuple):
    zone: str
    parameters: tuple[str, ...]
    forms: dict
    """Each job's declared timetable, or None. It takes the scheduler's zone."""
    rules: dict

    def form_of(self, job):
        """A timetable that the job's `once_per` would refuse is left out."""
        if (form := self.forms[job]) is not None and not form.fits(self.rules[job].once_per):
            return None
        return form if form is None or form.kind == "at" else form._replace(zone=self.zone)

    def declaration(self, job):
        return self.form_of(job), self.rules[job]

    def declare_on(self, scheduler):
        for job in self.forms:
            form, rules = self.declaration(job)
            durations = {
                "grace": rules.grace / 1000,
                "lookback": rules.lookback and rules.lookback / 1000,
                "backoff": [rules.backoff / 1000],
            }
            timetable = form and timetable_of(form._replace(zone=None))
            scheduler.job(job, timetable, **rules._asdict() | durations)(HANDLERS[self.parameters])


def timetable_of(form):
    if form.spelling != "plain":
        return respelt(form)
    match form.kind:
        case "at":
            return at(from_ms(form.ms))
        case "every":
            return every(form.ms / 1000, tz=form.zone)
        case "hours":
            return cron(f"0 */{form.ms // 3_600_000} * * *", tz=form.zone)
        case "cron":
            hour, minute = map(int, form.times[0].split(":"))
            return cron(f"{minute} {hour} * * {WEEKDAYS[form.day]},{WEEKDAYS[form.day + 3]}", tz=form.zone)
        case "daily":
            return daily(*form.times, tz=form.zone)
        case "weekly":
            return weekly(WEEKDAYS[form.day], *form.times, tz=form.zone)
    return monthly(form.day, *form.times, tz=form.zone)


def respelt(form):
    hour, minute = map(int, form.times[0].split(":"))
    if form.spelling == "cron":
        day = "*" if form.kind != "monthly" else "L" if form.day == 31 else form.day
        return cron(f"{minute} {hour} {day} * {WEEKDAYS[form.day] if form.kind == 'weekly' else '*'}", tz=form.zone)
    rule = f"FREQ={form.kind.upper()}"
    if form.kind == "weekly":
        rule += f";BYDAY={WEEKDAYS[form.day][:2].upper()}"
    elif form.kind == "monthly":
        rule += f";BYMONTHDAY={-1 if form.day == 31 else form.day}"
    return rrule(f"DTSTART:20200101T{hour:02}{minute:02}00\nRRULE:{rule}", tz=form.zone)
