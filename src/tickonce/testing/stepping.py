"""The real worker with no threads: whoever has it takes each step."""

from collections import deque
from collections.abc import Awaitable, Callable
from math import inf

from msgspec.structs import replace

from tickonce.api.core import Core
from tickonce.events import Event
from tickonce.registry.definitions import Registry
from tickonce.worker.claim import Claim, Raised
from tickonce.worker.reporter import Reporter
from tickonce.worker.table import Effects
from tickonce.worker.worker import Worker


class SteppedReporter(Reporter):
    """Keeps events, and what async hooks return, for the caller to see to."""

    starts_logged_at_once = inf  # however quickly the test's clock moves

    def __init__(self, registry: Registry, worker_id: str) -> None:
        self.events: deque[Event] = deque()
        self.awaitables: deque[Awaitable[object]] = deque()
        self.errors: list[BaseException] = []
        """The exceptions that were logged outside any run's outcome, such as a hook's."""
        super().__init__(registry, worker_id, self.awaitables.append)

    def emit(self, event: Event, size: int = 0, raised: Raised | None = None) -> None:
        self.events.append(event)

    def write(self, lines: Callable[[], None], size: int) -> None:
        lines()

    def keep(self, error: BaseException, text: str | None = None) -> Raised:
        return Raised(error)

    def log_error(self, message: str, exception: BaseException | None, job: str | None) -> None:
        super().log_error(message, exception, job)
        if exception is not None:
            self.errors.append(exception)


class SteppedWorker(Worker):
    """To the app it looks started and healthy, so that the app's own `start` and `shutdown` do nothing."""

    reporter: SteppedReporter
    healthy = True

    def __init__(self, core: Core, **settings: object) -> None:
        reporter = SteppedReporter(core.registry, core.worker_id)
        super().__init__(core.namespace, core.registry, replace(core.settings, **settings), reporter)
        self.launched: deque[Claim] = deque()
        self.to_commit: list[Claim] = []
        self.put_off: list[Claim] = []
        self.must_register = False

    def carry_out(self, effects: Effects) -> None:
        self.launched += effects.launch
        self.to_commit += effects.commit

    def commit_later(self, claims: list[Claim], seconds: float) -> None:
        self.put_off += claims

    def poll_again(self, *, register: bool = False) -> None:
        self.must_register |= register

    def commit(self) -> None:
        self.to_commit, self.put_off = self.to_commit + self.put_off, []
        while self.to_commit:
            batch, self.to_commit = self.to_commit, []
            self.committer.commit(batch)
        self.limiter.update_all()

    def claim(self) -> bool:
        """Claim what the table plans, and return whether it planned anything."""
        if not (shares := self.table.plan()[0]) and self.limiter.update_all():
            shares = self.table.plan()[0]
        if shares:
            self.claimer.claim(shares)
        return bool(shares)
