"""The packages of the dev-compiled extra, which a newcomer does not have.

`.ci/run` first runs every test without them. It then installs them, and runs the tests that have missed them, whose
ids it finds in the file that `TICKONCE_TEST_RUN_AGAIN` names. So ask from a test or from a fixture of its own: a shared
fixture would name only the first test that uses it.
"""

import os
from importlib.metadata import distributions

import pytest

from tests.servers.base import unavailable


def has_compiled(package):
    """Say whether it is installed. For a test that can make do with something else."""
    if any(distributions(name=package)):
        return True
    if path := os.environ.get("TICKONCE_TEST_RUN_AGAIN"):
        with open(path, "a", encoding="utf-8") as tests:
            tests.write(os.environ["PYTEST_CURRENT_TEST"].rpartition(" ")[0] + "\n")
    return False


def require_compiled(package):
    """Skip the test unless it is installed. Where nothing may be skipped, that needs a second run to come."""
    if not has_compiled(package):
        skip = pytest.skip if os.environ.get("TICKONCE_TEST_RUN_AGAIN") else unavailable
        skip(f"{package} is not installed. It is in the dev-compiled extra.")
