"""tickonce, with a job that uses one `feature`. A run's start is noted in the last handler that it leads to."""

import logging
from collections.abc import Callable
from typing import Any, Final

from benchmarks.adapters import tickonce as plain
from benchmarks.adapters.base import record
from tickonce import Fail, Job, Limit, Retry, Run

logger: Final = logging.getLogger("app")


def _put_off(run: Run) -> None:
    if run.attempt == 1:
        raise Retry(after=0)
    record(run.key)


def _fail(run: Run) -> None:
    record(run.key)
    raise Fail("The token was revoked.")


def _report(run: Run) -> None:
    run.progress(1, 2, "half")
    record(run.key)


def _log(run: Run) -> None:
    logger.info("Syncing %s.", run.key)
    record(run.key)


FEATURES: Final[dict[str, tuple[Callable[[Run], None], dict[str, Any]]]] = {
    "none": (plain.on_thread, {}),
    "`progress`": (_report, {}),
    "`capture_logs`": (_log, {"capture_logs": "INFO"}),
    "`Retry`": (_put_off, {}),
    "`Fail`": (_fail, {}),
    "`Limit(running=100)`": (plain.on_thread, {"limit": Limit(running=100)}),
    "`after`": (plain.on_thread, {"after": plain.JOB}),
}


class Peer(plain.Peer):
    def _declare(self) -> Job[..., Any]:
        logging.basicConfig(handlers=[logging.NullHandler()])
        logger.setLevel(logging.INFO)
        handler, options = FEATURES[self.contender.options["feature"]]
        if "after" not in options:
            return self._job(plain.JOB, handler, options)
        parent = self._job(plain.JOB, lambda run: None, {})
        self._job("step", handler, options)
        return parent

    def _job(self, name: str, handler: Callable[[Run], None], options: dict[str, Any]) -> Job[..., Any]:
        async def on_loop(run: Run) -> None:
            handler(run)

        return self.scheduler.job(name, **options)(handler if self.contender.threads else on_loop)

    async def history_size(self, since: float) -> int | None:  # type: ignore[override]
        return None if self.contender.options["feature"] == "`Fail`" else await super().history_size(since)
