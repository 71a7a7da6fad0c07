"""What monitoring services need to know of a run's end."""

from tickonce.events import RunFailed, RunFinished
from tickonce.policy.rules import Rules


def goes_on(event: RunFinished, rules: Rules) -> bool:
    """Whether another attempt at the tick follows."""
    if isinstance(event, RunFailed):
        return event.will_retry
    is_taken_over = event.run.status in ("interrupted", "lost") and rules.delivery == "at_least_once"
    return is_taken_over or event.run.status == "deferred"
