import logging

import pytest


@pytest.fixture(autouse=True)
def failures_are_not_logged():
    """Formatting a traceback for each declined card would take much of the time."""
    logging.disable(logging.CRITICAL)
    yield
    logging.disable(logging.NOTSET)
