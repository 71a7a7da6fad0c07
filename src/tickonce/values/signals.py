"""Being asked to stop, as a fact to look at rather than an exception that could cut a clean-up short."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from traceback import walk_tb

from tickonce.values.threads import is_main_thread


@contextmanager
def stop_signals(*, hang_up: bool = True) -> Iterator[list[int]]:
    """Yield a list to which Ctrl-C, SIGTERM and a closed terminal add their signal's number."""
    received: list[int] = []
    heeded = [signal.SIGINT, signal.SIGTERM] if is_main_thread() else []
    if heeded and hang_up and hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        heeded.append(signal.SIGHUP)
    before = {number: signal.signal(number, lambda number, _: received.append(number)) for number in heeded}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def is_from_signal(error: BaseException) -> bool:
    """Whether the app is being asked to exit, by a signal that happened to interrupt the code that caught this."""
    if not is_main_thread() or not isinstance(error, SystemExit | KeyboardInterrupt):
        return False
    return isinstance(error, KeyboardInterrupt) or _has_a_handlers_frame(error)


def interruption_behind(error: BaseException | None) -> BaseException | None:
    """Find what a signal's handler raised, if a driver has taken that for its socket's own `TimeoutError`."""
    while error is not None and is_main_thread():
        if isinstance(error, OSError):
            return error if _has_a_handlers_frame(error) else None
        error = error.__context__
    return None


def _has_a_handlers_frame(error: BaseException) -> bool:
    # A signal handler is called with the frame that it interrupts, perhaps among its `*args`.
    for frame, _ in walk_tb(error.__traceback__):
        for value in frame.f_locals.values():
            if frame.f_back and any(each is frame.f_back for each in (value if type(value) is tuple else (value,))):
                return True
    return False
