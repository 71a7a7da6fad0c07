"""A worker's parts, wired together. A subclass says what drives them: threads, or a test, step by step."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from tickonce.cluster.namespace import Namespace
from tickonce.registry.definitions import Registry
from tickonce.registry.settings import Settings
from tickonce.stores.contract import Lanes
from tickonce.worker.admission import Admission
from tickonce.worker.claim import Claim
from tickonce.worker.claimer import Claimer
from tickonce.worker.committer import Committer
from tickonce.worker.controls import Controls
from tickonce.worker.health import Health
from tickonce.worker.keeper.board import Board, size_for
from tickonce.worker.limiter import Limiter
from tickonce.worker.listener import Listener
from tickonce.worker.poller import Poller
from tickonce.worker.registration import Registrar
from tickonce.worker.reporter import Reporter
from tickonce.worker.run_control import Runs
from tickonce.worker.slots import Slots
from tickonce.worker.table import ClaimTable, Effects
from tickonce.worker.vitals import Vitals


class Worker(ABC):
    """It runs once: starting a scheduler again makes a new one."""

    def __init__(self, namespace: Namespace, registry: Registry, settings: Settings, reporter: Reporter) -> None:
        self.id = reporter.worker_id
        self.namespace = namespace
        self.registry = registry
        self.settings = settings
        self.reporter = reporter
        self.after_poll: Callable[[Lanes], None] = lambda lanes: None
        health = self.health = Health(namespace.clock, settings, reporter)
        controls = self.controls = Controls(namespace, registry, health)
        self.slots = Slots(settings, registry, namespace.clock, controls.job_of)
        board = self.make_board(2 * self.slots.most_claims)  # more than it can ever have
        table = self.table = ClaimTable(self.slots, namespace.clock, settings.lease, board)
        act, lease = self.carry_out, settings.lease
        self.registrar = Registrar(namespace, registry, settings, reporter, health)
        shared = lease, namespace, table, controls, health, reporter, act, self.poll_again
        self.poller = Poller(*shared)
        self.limiter = Limiter(*shared)
        self.claimer = Claimer(*shared, Admission(*shared, self.limiter), self.poller.on_control_change)
        self.committer = Committer(*shared, self.commit_later)
        self.listener = Listener(*shared, self.limiter.hear)
        self.vitals = Vitals(registry, table, health)
        self.runs = Runs(lease, namespace, table, self.committer, reporter, act, registry, self.vitals)

    @property
    def stopping(self) -> bool:
        return self.table.stopping

    @property
    def healthy(self) -> bool:
        return not self.stopping and self.health.is_good

    def make_board(self, cells: int) -> Board:
        return Board(bytearray(size_for(cells)))

    @abstractmethod
    def carry_out(self, effects: Effects) -> None:
        """Do what a change to the table calls for. Any thread may call this, and it does not block."""

    @abstractmethod
    def commit_later(self, claims: list[Claim], seconds: float) -> None:
        """Give claims, if there are any, back to the committer after a pause."""

    @abstractmethod
    def poll_again(self, *, register: bool = False) -> None:
        """Poll soon. With `register`, first store a change in this process, such as a new job or a local pause."""

    def ask_to_stop(self, timeout: float) -> None:  # noqa: B027 (with no threads, there is nothing to stop)
        """Begin a shutdown, or shorten one that has begun."""

    def wait_until_drained(self, seconds: float) -> bool:
        return True

    def shutdown(self, timeout: float) -> bool:
        """Stop, and return whether every run ended within the timeout."""
        return True
