"""Letting go of the old pauses of a whole job that were ended with `catch_up=False`.

Every claim carries its job's pauses, so only a few can be kept. A schedule may still owe ticks from an older one, as
behind a hold. Those are skipped here, before the pause is forgotten.
"""

from contextlib import suppress
from functools import partial

from tickonce.cluster import directory
from tickonce.cluster.namespace import Namespace
from tickonce.errors import UnreadableRecord
from tickonce.policy import edits
from tickonce.policy.draft import Draft, readable_body
from tickonce.policy.formats import Control, Pause
from tickonce.policy.pauses import PAUSES_REMEMBERED
from tickonce.policy.records import Schedule
from tickonce.policy.rules import Rules
from tickonce.policy.ticks import first_pending, skip_between
from tickonce.run import Run


def forget_old_pauses(namespace: Namespace, run: Run) -> None:
    with suppress(UnreadableRecord):  # the workers report pauses that they cannot read
        for job, pauses in namespace.control()[0].jobs.items():
            if not (old := pauses[:-PAUSES_REMEMBERED]):
                continue
            ended = max(pause.until for pause in old)
            rules = edits.rules_for_edit(None, directory.rules_of(namespace, [job]).get(job))
            for record in namespace.scan(job) if rules.missed == "all" else ():
                run.check()
                if run.stopping:
                    return
                if isinstance(body := readable_body(record), Schedule) and first_pending(body) <= ended:
                    namespace.edit(job, record.key, partial(_skip, old, rules))
            namespace.edit_control(partial(_forget, job, old))


def _skip(pauses: tuple[Pause, ...], rules: Rules, draft: Draft, now: int) -> bool:
    for pause in pauses:
        if pause.skips_all:
            skip_between(draft, pause.since, pause.until, "paused", rules, now)
    return bool(draft.rows)


def _forget(job: str, old: tuple[Pause, ...], control: Control, now: int) -> bool:
    if job in control.jobs:
        control.jobs[job] = tuple(pause for pause in control.jobs[job] if pause not in old)
    return job in control.jobs
