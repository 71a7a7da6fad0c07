"""The chaos run's checker passes what is allowed, and names each thing that is not."""

from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from chaos.checker import Evidence, Tick, check
from chaos.containment import Containment
from chaos.edits import Call, Edits
from chaos.journal import Line
from chaos.limits import Limits
from chaos.timeline import ClockStep, Shutdown, Span, Strike, Timeline
from tickonce import RunRecord

PLAIN, ONCE, STEP = "all-async", "at-most-once-def", "step-of-one-shot"


def time(ms):
    return datetime.fromtimestamp(ms / 1000, UTC)


class Story:
    """What happened to one schedule, whose ticks are at 1000 and 2000. Tokens grow unless they are given."""

    def __init__(self, job):
        self.job = self.first_job = job
        self.journal, self.history, self.booked, self.uncertain = [], [], [], []

    def did(self, events, tick, attempt=1, cause="schedule", *, token=None, at=None, saw=None):
        for event in events.split():
            token, at = token or tick + attempt, at or tick + 1
            self.journal.append(Line(event, self.job, "k", tick, attempt, token, cause, f"w{attempt}", at, saw))
        return self

    def row(self, status, tick, attempt=1, *, last=None, **fields):
        times = {"scheduled_at": time(tick), "last_tick_at": time(last or tick), "started_at": time(tick)}
        names = {"id": "", "job": self.job, "key": "k", "cause": "schedule", "worker": f"w{attempt}"}
        fields = {"finished_at": time(tick), **times, **names, **fields}
        self.history.append(RunRecord(status=status, attempt=attempt, **fields))
        return self

    def ran(self, tick, attempt=1, cause="schedule", **details):
        return self.did("start end", tick, attempt, cause, **details).row("succeeded", tick, attempt)

    def died(self, tick, attempt=1, cause="schedule"):
        return self.did("start", tick, attempt, cause).row("lost", tick, attempt)

    def put_off(self, tick, until):
        return self.did("start", tick).did("retry", tick, saw=until)

    def then(self, job):
        """Go on with the same key of another job."""
        self.job = job
        return self

    def book(self, *ticks):
        self.booked += [Tick(self.job, "k", tick) for tick in ticks]
        return self

    def doubt(self, tick):
        self.uncertain.append(Tick(self.job, "k", tick))
        return self

    def broken_rules(self):
        due = [Tick(self.first_job, "k", tick) for tick in (1000, 2000, 3000)]
        evidence = Evidence(due, 2500, self.journal, self.history, self.uncertain, self.booked)
        return {violation.rule for violation in check(evidence)}


def first_ran(job=PLAIN):
    return Story(job).ran(1000)


def four_deaths():
    story = first_ran().died(2000)
    for attempt in (2, 3, 4):
        story.died(2000, attempt, "takeover")
    return story


def failed_for_good():
    return Story("gives-up").did("start fail", 1000).row("failed", 1000).did("start fail", 2000).row("failed", 2000)


def deferred():
    return first_ran("puts-off").put_off(2000, until=2300).row("deferred", 2000)


def parents_ran():
    return first_ran("one-shot").ran(2000).then(STEP)


ALLOWED = {
    "two runs": first_ran().ran(2000),
    "a run past the horizon that is not over": first_ran().ran(2000).did("start", 3000),
    "a takeover": first_ran().died(2000).ran(2000, 2, "takeover"),
    "a takeover of what never started": first_ran().row("lost", 2000).ran(2000, 2, "takeover"),
    "a stale end that was refused": first_ran().died(2000).ran(2000, 2, "takeover").did("end", 2000),
    "a retry": first_ran("retries").did("start", 2000).row("failed", 2000).ran(2000, 2, "retry"),
    "a tick that is given up": four_deaths().row("failed", 2000, 5, error="Its worker died 5 times"),
    "an at-most-once tick that is lost": first_ran(ONCE).died(2000),
    "a skip": Story("latest").row("skipped", 1000, 0, last=2000, ticks=2),
    "overlap": Story("overlap").did("start", 1000).ran(2000, token=5).did("end", 1000).row("succeeded", 1000),
    "a save that is seen": first_ran("save").did("saved", 1000).ran(2000, saw=1001),
    "a ledger row a tick": first_ran("ledger").ran(2000).book(1000, 2000).then("step-of-ledger").ran(1000).ran(2000),
    "a neighbour that fails": Story("floods").row("failed", 1000).row("failed", 2000),
    "a neighbour that times out": Story("times-out-def").row("timed_out", 1000).row("timed_out", 2000),
    "uncertain one-shots": first_ran().doubt(1200).doubt(1500).ran(1500).ran(2000),
    "a tick that is put off": deferred().ran(2000, 2, "retry", at=2300),
    "a Retry that died with its worker": first_ran().put_off(2000, 2300).row("lost", 2000).ran(2000, 2, "takeover"),
    "ticks that Fail ends, with no steps": failed_for_good(),
    "a failure that is unscheduled": failed_for_good().row("skipped", 2000, 0, reason="unscheduled"),
    "a step for each success": parents_ran().ran(1000).ran(2000),
}

FORBIDDEN = [
    ("unaccounted", first_ran()),
    ("unaccounted", first_ran().died(2000)),
    ("unaccounted", first_ran().did("start", 2000).row("failed", 2000)),
    ("unaccounted", first_ran().row("failed", 2000, error="Its worker died 5 times")),
    ("unaccounted", first_ran(ONCE).row("lost", 2000, finished_at=None)),
    ("unaccounted", first_ran().doubt(1500).died(1500).ran(2000)),
    ("unaccounted", first_ran().row("timed_out", 2000)),
    ("unaccounted", Story("times-out-def").row("timed_out", 1000).row("failed", 2000)),
    ("unaccounted", Story("crashes-child").row("failed", 1000).ran(2000)),
    ("wrong skip", first_ran().row("skipped", 2000, 0)),
    ("wrong skip", first_ran("latest").ran(2000).row("skipped", 2000, 0)),
    ("wrong skip", first_ran("latest").row("skipped", 2000, 0).row("skipped", 2000, 0)),
    ("wrong skip", Story("latest").row("skipped", 1000, 0, last=2000, ticks=3)),
    ("never due", first_ran().ran(1500).ran(2000)),
    ("early", first_ran().ran(2000, at=1999.5)),
    ("unrecorded start", first_ran(ONCE).did("start", 2000).row("lost", 2000, worker="another")),
    ("at-most-once twice", first_ran(ONCE).died(2000).ran(2000, 2, "takeover")),
    ("double start", first_ran().did("start", 2000).ran(2000, token=9000)),
    ("double start", first_ran().died(2000).ran(2000, 2, "schedule")),
    ("double start", first_ran().ran(2000).did("start", 2000, 2, "takeover").row("lost", 2000, 2).row("lost", 2000, 3)),
    ("stale commit", Story(PLAIN).did("start", 1000).ran(2000).did("end", 1000).row("succeeded", 1000)),
    ("wrong history", first_ran().ran(2000).row("succeeded", 2000)),
    ("wrong history", first_ran().row("lost", 2000).row("lost", 2000, 3).ran(2000, 4, "takeover")),
    ("false success", first_ran().did("start", 2000).row("succeeded", 2000)),
    ("token", first_ran().ran(2000, token=1001)),
    ("token", first_ran("overlap").died(2000).ran(2000, 2, "takeover", token=2001)),
    ("stale save", first_ran("save").ran(2000).did("saved", 1000)),
    ("ledger", first_ran("ledger").ran(2000).book(1000)),
    ("ledger", first_ran("ledger").ran(2000).book(1000, 2000, 2000)),
    ("ledger", first_ran("ledger").ran(2000).book(1000, 1500, 2000)),
    ("wrong skip", first_ran().ran(2000).row("skipped", 2000, 0, reason="unscheduled")),
    ("unaccounted", deferred()),
    ("unaccounted", deferred().did("start", 2000, 2, "retry", at=2300).row("failed", 2000, 2)),
    ("early retry", deferred().ran(2000, 2, "retry", at=2299)),
    ("wrong verdict", first_ran().put_off(2000, 2300).row("failed", 2000).ran(2000, 2, "retry", at=2300)),
    ("wrong verdict", first_ran().did("start", 2000).row("deferred", 2000).ran(2000, 2, "retry")),
    ("wrong verdict", first_ran().did("start fail", 2000).row("deferred", 2000).ran(2000, 2, "retry")),
    ("retry after Fail", failed_for_good().ran(2000, 2, "retry")),
    ("unaccounted", parents_ran().ran(1000)),
    ("double start", parents_ran().ran(1000).ran(2000).did("start", 2000, token=9000)),
    ("never due", failed_for_good().then("step").ran(1000)),
    ("early step", first_ran("one-shot").then(STEP).ran(1000).ran(2000).then("one-shot").ran(2000)),
    ("step order", parents_ran().ran(2000).ran(1000, token=9000)),
]


@pytest.mark.parametrize("story", ALLOWED.values(), ids=ALLOWED)
def test_what_is_allowed_passes(story):
    assert story.broken_rules() == set()


@pytest.mark.parametrize(("rule", "story"), FORBIDDEN, ids=[rule for rule, _ in FORBIDDEN])
def test_what_is_forbidden_is_named(rule, story):
    assert rule in story.broken_rules()


FORWARD, BACK = ClockStep(Span(500, 700), 400), ClockStep(Span(900, 1500), -300)


@pytest.mark.parametrize(
    ("step", "due_at"),
    [
        (FORWARD, 600),
        (FORWARD._replace(offset=900), 500),
        (FORWARD._replace(offset=200), 1000),
        (BACK, 1300),
        (BACK._replace(offset=-800), 1500),
        (ClockStep(Span(1001, 1500), -300), 1000),
    ],
)
def test_a_start_is_early_by_the_stores_clock(step, due_at):
    def broken(at):
        story = Story(PLAIN).ran(1000, at=at)
        evidence = Evidence([Tick(PLAIN, "k", 1000)], 1000, story.journal, story.history, clock_steps=[step])
        return {violation.rule for violation in check(evidence)}

    assert (broken(due_at - 1), broken(due_at)) == ({"early"}, set())


def limits_broken(*runs, steps=()):
    """Each run is (job, its claim, its start, its end or None if it died), and may add that it was told to stop."""
    lines = []
    for key, (job, claimed, began, ended, *was_told) in enumerate(runs):
        fields = job, str(key), 0, 1, claimed * 1000, "schedule", "w"
        lines.append(Line("start", *fields, began))
        lines += [Line("end", *fields, ended, None if was_told else ended)] if ended else []
    return {violation.rule for violation in Limits(Evidence([], 0, lines, [], clock_steps=steps), 1000).check()}


THREE_RUNS = [("limited-def", 0, 0, 100), ("limited-async", 0, 0, 100), ("step-limited", 0, 50, 100)]
FIVE_STARTS = [("limited-rate", at, at + 1, None) for at in (200, 210, 220, 300, 400)]

LIMITED = {
    "a run after the others": (None, [*THREE_RUNS, ("limited-def", 0, 100, 200)]),
    "a run beside a dead one": (None, [*THREE_RUNS, ("limited-def", 0, 0, None)]),
    "a run beside a cancelled one": (None, [*THREE_RUNS, ("limited-def", 0, 0, 200, "told")]),
    "runs that could not be told": (None, [*THREE_RUNS, ("limited-def", 0, 0, 200), ("holds-gil", 0, 150, 190)]),
    "a run too many": ("over running", [*THREE_RUNS, ("limited-def", 0, 99, 200)]),
    "a start in the next window": (None, [*FIVE_STARTS, ("limited-rate", 449, 450, None)]),
    "a start whose line came late": (None, [*FIVE_STARTS, ("limited-rate", 100, 300, None)]),
    "a start too many": ("over rate", [*FIVE_STARTS, ("limited-rate", 448, 449, None)]),
    "every permit at once": (None, [("fills-limit", 0, at, 100, "told") for at in (0, 50, 99)]),
    "a permit too few": ("leaked permit", [("fills-limit", 0, at, at + 100, "told") for at in (0, 50, 101)]),
}


@pytest.mark.parametrize(("rule", "runs"), LIMITED.values(), ids=LIMITED)
def test_a_limit_that_is_passed_or_leaks_is_named(rule, runs):
    assert limits_broken(*runs) == {rule} - {None}


@pytest.mark.parametrize("case", ["a run too many", "a start too many"])
def test_only_a_jump_forward_in_the_last_lease_excuses_a_passed_limit(case):
    rule, runs = LIMITED[case]
    assert limits_broken(*runs, steps=[ClockStep(Span(-500, -400), 10)]) == set()
    assert limits_broken(*runs, steps=[ClockStep(Span(-1500, -1400), 10)]) == {rule}
    assert limits_broken(*runs, steps=[ClockStep(Span(-500, 5000), -0.5)]) == {rule}


DEF, ASYNC, GIL, ENDLESS = "punctual-def", "punctual-async", "holds-gil", "holds-gil-for-ever"


class Street:
    """What happened on the workers a and b. The lease is a second, so the bound is two. Times are in seconds."""

    def __init__(self, **lives):
        lives = {"a": (0, 99), "b": (0, 99)} | lives
        self.timeline = Timeline({worker: self.span(*life) for worker, life in lives.items()}, [], [])
        self.journal, self.history = [], []

    def span(self, began, ended):
        return Span(began * 1000, ended * 1000)

    def struck(self, worker, began, ended):
        self.timeline.strikes.append(Strike(worker, self.span(began, ended)))
        return self

    def shut_down(self, worker, began, ended, *, was_clean=False):
        self.timeline.shutdowns.append(Shutdown(worker, self.span(began, ended), was_clean))
        return self.struck(worker, began, ended)

    def ran(self, job, worker, began, ended=None, status="succeeded", *, tick=10, wrote=True):
        """Add a tick's next attempt. `wrote` is whether its handler was called, or when, if that was later."""
        key, due, span = worker if job in (GIL, "blocks-loop") else "k", tick * 1000, self.span(began, ended or began)
        attempt = 1 + sum((row.job, row.key, row.scheduled_at) == (job, key, time(due)) for row in self.history)
        events = {"start": span.began if wrote is True else wrote * 1000} if wrote else {}
        events |= {"end": span.ended} if status == "succeeded" else {}
        self.journal += [Line(event, job, key, due, attempt, 0, "", worker, at) for event, at in events.items()]
        times = {"scheduled_at": due, "last_tick_at": due, "started_at": span.began, "finished_at": span.ended}
        fields = {"id": "", "job": job, "key": key, "cause": "schedule", "worker": worker, "attempt": attempt}
        self.history.append(RunRecord(status=status, **fields, **{name: time(ms) for name, ms in times.items()}))
        return self

    def wrote(self, event):
        self.journal.append(replace(self.journal[-1], event=event))
        return self

    def on_both(self, job, began, ended):
        return self.ran(job, "a", began, ended).ran(job, "b", began, ended)

    def deaths(self, job, count):
        for number in range(count):
            self.ran(job, "a", 10 + 2 * number, 11 + 2 * number, "lost")
        return self

    def broken_rules(self, timed=True):
        evidence = Evidence([], 99_000, self.journal, self.history)
        return {violation.rule for violation in Containment(evidence, self.timeline, 1000).check(timed=timed)}


def lost_unstarted(times=1):
    street = Street(a=(0, 10))
    for _ in range(times):
        street.ran(DEF, "a", 10, 11, "lost", wrote=False)
    return street


CONTAINED = {
    "a start at the bound": Street().ran(DEF, "a", 12),
    "a wait for the tick before": Street().ran(DEF, "a", 9, 15, tick=9).ran(DEF, "a", 17),
    "a wait while no worker lives": Street(a=(0, 9), b=(20, 99)).ran(DEF, "b", 23),
    "a wait while the store is out": Street().struck(None, 9, 20).ran(DEF, "a", 23),
    "a wait while every worker is struck": Street().struck("a", 9, 20).struck("b", 9, 20).ran(DEF, "a", 23),
    "a wait while every GIL is held": Street().on_both(GIL, 10, 20).ran(DEF, "a", 22),
    "a coroutine's wait while every loop is blocked": Street().on_both("blocks-loop", 5, 20).ran(ASYNC, "a", 22),
    "a wait for a loop that has just blocked": Street().ran("blocks-loop", "a", 10, 20).ran(ASYNC, "b", 14),
    "a wait for what a struck worker may have claimed": Street().struck("a", 10, 11).ran(DEF, "b", 14),
    "a wait for what a dead worker had claimed": lost_unstarted().ran(DEF, "b", 14),
    "a suspect's wait": lost_unstarted(2).ran(DEF, "b", 50),
    "a start just before a freeze": Street().ran(GIL, "a", 10, 13).ran(DEF, "a", 10, 13, wrote=13),
    "a repeat after a fault": Street().struck("a", 10, 12).ran(GIL, "a", 10, 11, "lost"),
    "a repeat after an outage": Street().struck(None, 10, 12).ran(DEF, "a", 10, 12, "lost"),
    "a repeat after a death": Street(a=(0, 10)).ran(DEF, "a", 10, 11, "lost").ran(DEF, "b", 11),
    "an endless call that times out": Street(a=(0, 10)).ran(ENDLESS, "a", 10, 11, "timed_out"),
    "an endless call whose worker is killed": Street().ran("kills-worker", "a", 10).ran(ENDLESS, "a", 10, 11, "lost"),
    "a hand-back": Street().shut_down("a", 10, 11).ran(PLAIN, "a", 9, 11, "interrupted"),
    "a loss before a shutdown": Street().shut_down("a", 10, 11).ran(PLAIN, "a", 5, 6, "lost"),
    "a lease that was lapsing already": Street().shut_down("a", 10, 11).ran(PLAIN, "a", 9, 10.4, "lost"),
    "a shutdown in an outage": Street().shut_down("a", 10, 11).struck(None, 10, 12).ran(PLAIN, "a", 9, 12, "lost"),
    "a tick that Fail ends": Street().ran("gives-up", "a", 10, 11, "failed").wrote("fail"),
    "a killer that fails": Street().deaths("kills-worker", 4).ran("kills-worker", "b", 20, 21, "failed"),
    "an innocent that a fault kills": Street().deaths(PLAIN, 4).struck("b", 20, 21).ran(PLAIN, "b", 20, 21, "failed"),
    "the same, after sitting out": Street().deaths(PLAIN, 5).struck("a", 18, 19).ran(PLAIN, "b", 30, 30, "failed"),
}

HARMED = [
    ("late", Street().ran(DEF, "a", 12.1)),
    ("late", Street().ran(DEF, "a", 10, 13, wrote=13)),
    ("late", Street().ran(DEF, "a", 9, 15, tick=9).ran(DEF, "a", 17.1)),
    ("late", Street().on_both("hangs-def", 10, 20).ran(DEF, "a", 20)),
    ("late", Street().ran(GIL, "a", 10, 13).ran(DEF, "a", 13)),
    ("late", Street().on_both("blocks-loop", 10, 20).ran(DEF, "a", 13)),
    ("late", Street().ran("blocks-loop", "a", 10, 20).ran(ASYNC, "b", 14.1)),
    ("late", Street().ran("blocks-loop", "a", 7, 20).ran(ASYNC, "b", 12.1)),
    ("late", Street().struck("a", 5, 6).ran(DEF, "a", 12.1)),
    ("late", Street().struck("a", 10, 20).ran(DEF, "b", 14.1)),
    ("late", Street().struck(None, 9, 20).ran(DEF, "a", 25.1)),
    ("late", lost_unstarted().ran(DEF, "b", 14.1)),
    ("needless repeat", Street().ran(DEF, "a", 10, 11, "lost").ran(DEF, "b", 11)),
    ("needless repeat", Street().ran(ASYNC, "a", 10, 11, "interrupted")),
    ("needless repeat", Street().ran(GIL, "a", 10, 11, "lost")),
    ("needless repeat", Street().struck("b", 10, 12).struck("a", 5, 6).ran(GIL, "a", 10, 11, "lost")),
    ("needless repeat", Street(a=(0, 10)).ran(ENDLESS, "a", 10, 11, "lost")),
    ("not handed back", Street().shut_down("a", 10, 11).ran(PLAIN, "a", 9, 12, "lost")),
    ("not handed back", Street().shut_down("a", 10, 11).ran(PLAIN, "a", 9, 10.6, "lost")),
    ("cut short", Street().shut_down("a", 10, 11, was_clean=True).ran(PLAIN, "a", 9, 11, "interrupted")),
    ("innocent failed", Street().ran("gives-up", "a", 10, 11, "failed")),
    ("innocent failed", Street().deaths(PLAIN, 4).ran(PLAIN, "b", 20, 21, "failed")),
    ("innocent failed", Street().deaths(PLAIN, 4).struck("a", 10, 18).ran(PLAIN, "b", 20, 21, "failed")),
    ("innocent failed", Street().deaths(PLAIN, 5).struck("b", 30, 31).ran(PLAIN, "b", 30, 30, "failed")),
]


@pytest.mark.parametrize("street", CONTAINED.values(), ids=CONTAINED)
def test_what_is_no_harm_passes(street):
    assert street.broken_rules() == set()


@pytest.mark.parametrize(("rule", "street"), HARMED, ids=[rule for rule, _ in HARMED])
def test_harm_is_named(rule, street):
    assert street.broken_rules() == {rule}
    assert street.broken_rules(timed=False) == {rule} & {"innocent failed", "cut short"}


def test_a_start_before_what_it_waits_for_or_without_its_label_is_named():
    in_order = Story("step-of-step").ran(1000).then("waits").ran(1000)
    early = Story("waits").ran(1000).then("step-of-step").ran(1000)
    assert early.broken_rules() - in_order.broken_rules() >= {"not waited for"}
    assert "no label" in Story("labelled").ran(1000).broken_rules()


def edits_broken(story, reschedules=(), debounces=()):
    """The lease is a second, so a debounce has a delay of 750 ms and a `max_delay` of two seconds."""
    edits = Edits({"1": reschedules}, {"1": debounces}, 1000)
    journal, history = ([replace(each, key="1") for each in kind] for kind in (story.journal, story.history))
    evidence = Evidence(edits.due(7000), 7000, journal, history, edits.possible(7000))
    return {violation.rule for violation in check(evidence) + edits.check(evidence)}


SHIFT = [Call(Span(500, 510)), Call(Span(2100, 3500), tries=2, phase=400)]
"""Ticks at whole seconds, and then 400 ms past them. The change may have come at any time from 2,040 to 4,960."""

RESCHEDULES = {
    "a change at the first try": (None, [1000, 2000, 2400, 3400, 4400, 5400, 6400]),
    "a change at the second": (None, [1000, 2000, 3000, 3400, 4400, 5400, 6400]),
    "a due tick dropped": ("unaccounted", [1000, 2400, 3400, 4400, 5400, 6400]),
    "the new timetable's tick dropped": ("unaccounted", [1000, 2000, 2400, 3400, 4400, 5400]),
    "a gap at the change": ("lost by reschedule", [1000, 2000, 4400, 5400, 6400]),
    "both timetables at once": ("doubled by reschedule", [1000, 2000, 2400, 3000, 3400, 4400, 5400, 6400]),
    "a tick from before the call": ("never due", [1000, 1400, 2000, 2400, 3400, 4400, 5400, 6400]),
}


@pytest.mark.parametrize(("rule", "ticks"), RESCHEDULES.values(), ids=RESCHEDULES)
def test_a_tick_that_reschedule_loses_or_doubles_is_named(rule, ticks):
    story = Story("rescheduled")
    for tick in ticks:
        story.did("args", tick, saw={"tenant": 1}).ran(tick)
    assert edits_broken(story, SHIFT) == {rule} - {None}
    assert "args changed" in edits_broken(story.did("args", 1000, saw={}), SHIFT)


DEBOUNCES = {
    "by max_delay, and then by delay": (None, 1, [(3, 3000), (4, 4150)]),
    "all by max_delay": (None, 1, [(4, 3000)]),
    "a call that applied twice": (None, 2, [(3, 3000), (4, 4150), (4, 4160)]),
    "a call that ran twice": ("fired twice", 1, [(3, 3000), (4, 4150), (4, 4160)]),
    "the last call dropped": ("never fired", 1, [(3, 3000)]),
    "before max_delay": ("fired early", 1, [(3, 2900), (4, 4150)]),
    "before delay": ("fired early", 1, [(3, 3000), (4, 4000)]),
    "past max_delay": ("fired late", 1, [(4, 4150)]),
    "past delay": ("fired late", 1, [(3, 3000), (4, 4300)]),
}


@pytest.mark.parametrize(("rule", "tries", "runs"), DEBOUNCES.values(), ids=DEBOUNCES)
def test_a_debounce_that_fires_wrongly_is_named(rule, tries, runs):
    calls = [Call(Span(at, at + 10), tries) for at in range(1000, 3401, 600)]
    story = Story("debounced")
    for number, tick in runs:
        story.did("args", tick, saw={"call": number}).ran(tick)
    assert edits_broken(story, debounces=calls) == {rule} - {None}
