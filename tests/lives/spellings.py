"""The ways to write a plan's dates and time. One that cannot say a plan returns `None`."""

from datetime import date, timedelta

WEEKDAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]


def weekday_names(plan):
    return ",".join(WEEKDAYS[weekday] for weekday in plan.weekdays)


def numbers(values):
    return ",".join(map(str, values))


def clock_and_zone(plan):
    return f'"{plan.clock:%H:%M}", tz="{plan.zone}"'


def as_form(plan):
    rest, day = clock_and_zone(plan), '"last"' if plan.day == 31 else plan.day
    if len(plan.weekdays) == 7:
        return f"daily({rest})"
    if plan.weekdays:
        return f'weekly("{weekday_names(plan)}", {rest}{", every=2" * plan.fortnightly})'
    if plan.nth or plan.twice_a_month or len(plan.months) == 2:
        return None
    if plan.unit == "month":
        return f"monthly({day}, {rest})"
    if plan.unit == "quarter":
        return f"quarterly({day}, {rest}, month={plan.months[0]})"
    return f"yearly({plan.months[0]}, {day}, {rest})"


def as_other_form(plan):
    """With a filter, or with a form that is named after a shorter unit than the one that it has."""
    rest = clock_and_zone(plan)
    if plan.unit == "day":
        return f'daily({rest}).on("{weekday_names(plan)}")'
    if plan.nth or plan.twice_a_month or not plan.starting:
        return None
    if plan.weekdays == (plan.starting.weekday(),):
        return f"daily({rest}, every={14 if plan.fortnightly else 7})"
    if plan.starting.month in plan.months:
        return f"monthly({plan.day}, {rest}, every={12 // len(plan.months)})"
    return None


def cron_days(plan, unused):
    """The day of the month and the day of the week, of which one is unused."""
    if plan.weekdays:
        return unused, weekday_names(plan)
    if plan.nth:
        return unused, f"{WEEKDAYS[plan.day]}#{plan.nth}"
    if plan.twice_a_month:
        return f"{plan.day},{plan.day + 14}", unused
    return "L" if plan.day == 31 else plan.day, unused


def as_cron(plan):
    if plan.fortnightly or plan.day in (29, 30):
        return None
    day, weekday = cron_days(plan, unused="*")
    months = numbers(plan.months) if 0 < len(plan.months) < 12 else "*"
    return f'cron("{plan.clock.minute} {plan.clock.hour} {day} {months} {weekday}", tz="{plan.zone}")'


def as_quartz(plan):
    if as_cron(plan) is None:
        return None
    day, weekday = cron_days(plan, unused="?")
    months = f"{plan.months[0]}/{12 // len(plan.months)}" if len(plan.months) > 1 else numbers(plan.months) or "*"
    fields = f"0 {plan.clock.minute} {plan.clock.hour} {day} {months} {weekday}"
    return f'cron("{fields}", dialect="quartz", tz="{plan.zone}")'


def as_rrule(plan):
    if plan.times and not plan.starting:
        return None  # It would count from the rule's own start, and so be over long ago.
    codes, start = [name[:2].upper() for name in WEEKDAYS], date(2020, 1, 1)
    if len(plan.weekdays) == 7:
        rule = "DAILY"
    elif plan.weekdays:
        rule = "WEEKLY;BYDAY=" + ",".join(codes[weekday] for weekday in plan.weekdays)
        if plan.fortnightly:
            rule, start = rule + ";INTERVAL=2", plan.starting - timedelta(days=plan.starting.weekday())
    else:
        start = start.replace(month=plan.months[0])
        is_yearly = len(plan.months) <= 2
        rule = f"YEARLY;BYMONTH={numbers(plan.months)}" if is_yearly else f"MONTHLY;INTERVAL={12 // len(plan.months)}"
        if plan.nth:
            rule += f";BYDAY={plan.nth}{codes[plan.day]}"
        elif plan.day in (29, 30):
            rule += f";BYMONTHDAY={plan.day},-1;BYSETPOS=1"
        else:
            rule += ";BYMONTHDAY=" + str(cron_days(plan, unused="")[0]).replace("L", "-1")
    return f'rrule("DTSTART:{start:%Y%m%d}T{plan.clock:%H%M%S}\\nRRULE:FREQ={rule}", tz="{plan.zone}")'


SPELLINGS = {"form": as_form, "other form": as_other_form, "cron": as_cron, "quartz": as_quartz, "rrule": as_rrule}
