"""What the parts of a worker have in common."""

from collections.abc import Callable
from dataclasses import dataclass

from tickonce.cluster.namespace import Namespace
from tickonce.worker.controls import Controls
from tickonce.worker.health import Health
from tickonce.worker.reporter import Reporter
from tickonce.worker.table import ClaimTable, Effects


@dataclass
class Part:
    """A part calls the store, and tells the table the answer. The two functions are the `Worker`'s."""

    lease: int
    namespace: Namespace
    table: ClaimTable
    controls: Controls
    health: Health
    reporter: Reporter
    carry_out: Callable[[Effects], None]
    poll_again: Callable[..., None]
