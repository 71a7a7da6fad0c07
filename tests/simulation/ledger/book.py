"""The ledger: an account for each schedule, and the time."""

from collections import defaultdict

from tests.simulation.ledger import runs, skips
from tests.simulation.ledger.accounts import Account, Stretches

JOBS = ("bill", "sync")
KEYS = ("", "a", "b")


class Ledger:
    def __init__(self, now):
        self.now = now
        self.pauses = {job: Stretches() for job in (None, *JOBS)}
        """Those of everything, and of whole jobs."""
        self.accounts = {
            (job, key): Account(job, key, (self.pauses[job], self.pauses[None])) for job in JOBS for key in KEYS
        }
        self.downtimes = Stretches()
        self.keeping_all = defaultdict(Stretches)
        """When each job has had a worker with `missed="all"`."""

    def move_to(self, now):
        self.now = now
        for job, pauses in self.pauses.items():
            pauses.lapse(now, catch_up=job is None or None)
        for account in self.accounts.values():
            account.own_pauses.lapse(now)
            account.catch_up(now)

    def ends_of_pauses(self):
        """Those of jobs and of everything, which workers notice by polling."""
        return [pauses[-1].ends_at for pauses in self.pauses.values() if pauses.is_open]

    def note_workers(self, job, rules):
        for key in KEYS:
            self.accounts[job, key].live_rules = rules
        if any(each.missed == "all" for each in rules):
            self.keeping_all[job].open(self.now)
        else:
            self.keeping_all[job].close(self.now)

    def record(self, account, row, rules, earlier_rules):
        """Take in a history row. It is stored by a worker with `rules`, and names one with `earlier_rules`."""
        if row.attempt:
            runs.end(account, account.find(row.at, row.is_trigger), row, rules, self.now)
        elif row.status == "skipped":
            skips.record(account, row, (rules, earlier_rules), self)
        else:
            tick = account.find(row.at)
            assert tick.owed_row == row.status == "failed", f"no request was impossible, despite {row}"
            tick.owed_row = None
            tick.endings.append(row.status)
