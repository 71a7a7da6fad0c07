"""The news of one problem, as a webhook's formatter gets it."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from tickonce.cluster.status import how_many


class Alert(Struct, frozen=True, kw_only=True):
    """A `Problem` that was raised or cleared in a namespace."""

    namespace: str
    event: Literal["raised", "cleared"]
    job: str
    kind: str
    cause: str | None = None
    message: str
    since: datetime
    count: int
    key: str
    run_id: str | None

    @property
    def text(self) -> str:
        """All of it in one line. It is not escaped for any markup."""
        if self.event == "cleared":
            cause = f" with this cause: {self.cause.rstrip('.')}" if self.cause else ""
            return f"[{self.namespace}] Cleared: {self.job} is no longer {self.kind}{cause}."
        scope = f" ({how_many(self.kind, self.count)})" if self.count > 1 else ""
        run = f" Run: {self.run_id}" if self.run_id else ""
        return f"[{self.namespace}] Problem: {self.job} is {self.kind}{scope}. {' '.join(self.message.split())}{run}"
