"""The last release reads a timetable as this one does, or refuses it and so parks its schedule."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial

from tickonce import Scheduler, daily
from tickonce.policy.draft import park
from tickonce.timetables.specs import edition_of, from_spec

NAMES = """
from datetime import UTC, date, datetime
from tickonce import *
from tickonce.timetables import from_spec
WHEN = datetime(2027, 3, 1, 9, tzinfo=UTC)
"""
ANSWER = """
import json, sys
def answer(call):
    try:
        timetable = eval(call)
    except InvalidValue:
        return None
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
]
# These are new ways to write what the last release can already do.
RESPELT = [
    *('cron("0 22-2 * NOV-FEB FRI-MON")', 'cron("0 9 * january friday")', 'cron("CRON_TZ=UTC 5 * * * *")'),
    *('cron("0 0 9 ? * 2-6", dialect="quartz")', 'cron("0 0 9 13 * 5", dialect="spring")', 'cron("@every 5m")'),
    *('cron("cron(0 9 ? * 6L *)", dialect="aws")', "weekly(every=1)"),
]
NEW = [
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


def answers(calls, release=None):
    environment = os.environ | ({"PYTHONPATH": release} if release else {})
    command = [sys.executable, "-c", NAMES + ANSWER]
    return json.loads(subprocess.check_output(command, input=json.dumps(calls), env=environment, text=True))


def stored(found):
    return [f"from_spec({answer[0]!r})" for answer in found]


def test_released_timetables_keep_their_text_and_their_ticks(released):
    theirs = answers(RELEASED, released)
    assert answers(RELEASED) == answers(stored(theirs)) == theirs


def test_a_stored_numbered_weekday_that_was_written_with_a_question_mark_keeps_its_meaning(released):
    theirs = answers(['cron("0 0 9 ? * 2-6")'], released)
    assert answers(stored(theirs)) == theirs


def test_the_last_release_reads_new_spellings_of_what_it_can_do(released):
    ours = answers(RESPELT)
    assert answers(stored(ours), released) == ours


def test_the_last_release_refuses_all_that_is_new(released):
    ours = answers(NEW)
    assert answers(stored(ours)) == ours
    assert answers(stored(ours), released) == [None] * len(NEW)


def test_the_edition_tells_which_of_them_it_reads():
    for calls, edition in ((RELEASED + RESPELT, 1), (NEW, 2)):
        assert {edition_of(from_spec(answer[0])) for answer in answers(calls)} == {edition}


def test_the_last_release_leaves_a_request_for_a_new_timetable_in_the_inbox(released, tmp_path):
    url, wanted = f"sqlite:///{tmp_path / 'jobs.db'}", daily(tz="UTC").business_days()
    scheduler = Scheduler(url)
    scheduler["job"].schedule(daily(), key="acme")
    with closing(sqlite3.connect(tmp_path / "jobs.db")) as connection, connection:
        connection.execute("BEGIN IMMEDIATE")
        scheduler["job"].schedule(wanted, key="acme", connection=connection)
    read = f"import tickonce; assert tickonce.Scheduler({url!r})['job'].get('acme').timetable.spec.endswith('UTC')"
    subprocess.run([sys.executable, "-c", read], env=os.environ | {"PYTHONPATH": released}, check=True)
    assert scheduler["job"].get("acme").timetable == wanted
    scheduler.store.close()


def test_a_schedule_that_the_last_release_has_set_aside_is_a_problem():
    scheduler = Scheduler("memory://")
    scheduler["job"].schedule(daily().times(3), key="acme")
    namespace = scheduler.core.namespace
    namespace.rewrite({("job", "acme"): partial(park, release=True)})
    assert [(problem.kind, problem.key) for problem in scheduler.problems()] == [("unreadable", "acme")]
