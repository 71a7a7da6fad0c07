"""Every exception that tickonce raises."""


class TickonceError(Exception):
    """The base of every error that tickonce raises."""


class InvalidValue(TickonceError, ValueError):
    """A bad timetable, zone, duration, option, name or argument. Nothing was stored."""


class ConfigurationError(TickonceError, ValueError):
    """The store is not given, its URL or client is unusable, or an extra is not installed."""


class NotFound(TickonceError, KeyError):
    """No job, schedule or run has this name."""

    def __str__(self) -> str:
        return Exception.__str__(self)  # KeyError would put the sentence in quotes


class StoreError(TickonceError):
    """The store refused an operation: a wrong password, a missing privilege, a read-only replica."""


class StoreUnavailable(StoreError):
    """The store did not answer. A write may or may not have been applied."""


class IncompatibleStore(StoreError):
    """The store holds a format that this release cannot read."""


class UnreadableRecord(TickonceError):
    """One stored record is corrupt or comes from a newer release. It is kept as it is."""


class Cancelled(TickonceError):
    """Announced by `Run.check()` once the run has timed out, been aborted or lost its lease."""


class LeaseLost(Cancelled):
    """A write was refused because this run no longer holds its tick."""


class CommandFailed(TickonceError):
    """A command job ended with a status other than 0."""


class ProcessFailed(TickonceError):
    """The child process of a run crashed, was killed or passed `max_memory`; or raised what could not be sent back."""
