"""Every timetable of the last release keeps its text and its ticks."""

import json
import os
import subprocess
import sys

from tests.upgrades.releases import MAIN

NAMES = """
from datetime import UTC, date, datetime
from tickonce import *
from tickonce.timetables import from_spec
WHEN = datetime(2027, 3, 1, 9, tzinfo=UTC)
"""
ANSWER = """
import json, sys
def answer(call):
    timetable = eval(call)
    now = 1_800_000_000_000
    ticks = [str(tick) for tick in timetable.upcoming(30, WHEN)]
    past = [timetable.at_or_before(now, 7), timetable.count(now // 2, now, 7)]
    return [timetable.spec, timetable.describe(), repr(timetable), ticks, past]
print(json.dumps([answer(call) for call in json.load(sys.stdin)]))
"""

RELEASED = [
    *('cron("0 9 * * mon-fri", "Asia/Tokyo")', 'cron("*/10 5-50/7 02 ? jul,APR fril,sun#2")', 'cron("@weekly")'),
    *('cron("0 9 13 * FRI-SUN")', 'cron("0 0 LW,1 * ?", "America/Santiago")', 'cron("0 0 29 2 */7")', "hourly(5)"),
    *(
        'every("90m")',
        'every("5m", from_finish=True).on("sat-mon")',
        'every("7m", tz="-03:30").between("22:00", "06:00")',
    ),
    *('daily("02:30", "17:00:30", tz="Europe/Paris").unless_between("12:00", "13:00")', 'weekly("thu,mon")'),
    *("monthly(30)", 'quarterly("last")', 'yearly("feb", 29, "09:00")', "at(WHEN)"),
    *('cron("0 22-2 * NOV-FEB FRI-MON")', 'cron("0 9 * january friday")', 'cron("CRON_TZ=UTC 5 * * * *")'),
    *('cron("0 0 9 ? * 2-6", dialect="quartz")', 'cron("0 0 9 13 * 5", dialect="spring")', 'cron("@every 5m")'),
    *('cron("cron(0 9 ? * 6L *)", dialect="aws")', "weekly(every=1)"),
    *(
        f"{rule}.{call}"
        for rule in ('daily("09:00")', 'every("1d", tz="Europe/Paris")', 'cron("0 9 * * *").on("mon-sat")')
        for call in (
            *("starting(WHEN)", "starting(WHEN.date())", "until(WHEN)", "until(WHEN.date())", "times(1)"),
            *("business_days()", 'business_days("DE")', 'business_days(weekend="")', 'business_days(roll="back")'),
        )
    ),
    *(f"{form}(every=2).starting(WHEN)" for form in ("daily", "weekly", "monthly", "yearly")),
    *('rrule("FREQ=DAILY", start=WHEN)', 'cron("0 9 15W * *")', 'cron("0 9 L-2 * *")', 'cron("0 9 1,L-2W * *")'),
    *('cron("0 9 * * ? 2027", dialect="aws")', 'cron("5 0 9 * * ? 2027-2030", dialect="quartz")'),
]


def answers(calls, release=MAIN):
    environment = os.environ | {"PYTHONPATH": release}
    command = [sys.executable, "-c", NAMES + ANSWER]
    return json.loads(subprocess.check_output(command, input=json.dumps(calls), env=environment, text=True))


def stored(found):
    return [f"from_spec({answer[0]!r})" for answer in found]


def test_released_timetables_keep_their_text_and_their_ticks(released):
    theirs = answers(RELEASED, released)
    assert answers(RELEASED) == answers(stored(theirs)) == theirs


def test_yearly_rules_that_are_now_refused_keep_their_ticks_once_stored(released):
    calls = [f'rrule("FREQ=YEARLY;{part}", start=WHEN)' for part in ("BYWEEKNO=20", "BYMONTHDAY=18")]
    theirs = answers(calls, released)
    assert answers(stored(theirs)) == theirs


def test_the_last_release_refuses_the_new_timetables(released):
    calls = [
        'daily("09:00").on("mon") | monthly(5).business_days("DE")',
        'nth_business_day(4, holidays="DE", tz="UTC")',
    ]
    for call in stored(answers(calls)):
        command = [sys.executable, "-c", NAMES + call]
        done = subprocess.run(command, env=os.environ | {"PYTHONPATH": released}, capture_output=True, text=True)
        assert "is not a stored timetable that this release can read" in done.stderr
