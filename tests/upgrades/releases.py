"""The released code, taken from the project's own history."""

import io
import subprocess
import tarfile
from pathlib import Path

import tickonce
from tests.servers.base import unavailable
from tests.support.manual import ROOT

FIRST_RELEASE = "3a89ceb"  # 0.1.0
LAST_RELEASE = "64039a8"  # 0.2.0
MAIN = str(Path(tickonce.__file__).parents[1])


def check_out(folder, commit=LAST_RELEASE):
    """Return a PYTHONPATH under which `import tickonce` finds that commit's code."""
    archive = subprocess.run(["git", "archive", commit, "src"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        unavailable(f"The commit {commit} is not in this checkout. Fetch the whole history.")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return str(folder / "src")
