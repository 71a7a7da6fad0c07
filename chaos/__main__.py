"""The command: one line of result, and status 1 if a promise was broken."""

import argparse
import random
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from chaos.cluster import SHARDED, STORES
from chaos.run import Options, run
from chaos.workload import NEIGHBOURS

SHOWN_VIOLATIONS = 20


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m chaos",
        description="Start a store and workers on loopback, put them through faults, and check every tick.",
    )
    parser.add_argument("--store", choices=(*STORES, SHARDED), required=True)
    parser.add_argument("--ticks", type=int, default=5000, help="the least number of ticks (default: 5000)")
    parser.add_argument("--faults", type=int, default=20, help="the number of faults (default: 20)")
    parser.add_argument(
        "--neighbours",
        type=int,
        default=len(NEIGHBOURS),
        help="the number of visits from hostile jobs (default: %(default)s, which is one from each)",
    )
    parser.add_argument("--workers", type=int, default=5, help="the number of worker processes (default: 5)")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="fixes the schedules and the faults")
    parser.add_argument("--lease", type=float, help="in seconds (default: 1, or 6 for MongoDB, which may be emulated)")
    parser.add_argument("--pause", type=float, help="the least seconds between faults (default: 0.5 + lease / 4)")
    parser.add_argument("--untimed", action="store_true", help="leave out the checks that a busy machine would fail")
    given = parser.parse_args()
    if given.lease is None:
        given.lease = 6 if given.store.startswith("mongodb") else 1
    if given.pause is None:
        given.pause = 0.5 + given.lease / 4
    for name, least in (("ticks", 1), ("faults", 0), ("neighbours", 0), ("workers", 1), ("lease", 0.5), ("pause", 0)):
        if getattr(given, name) < least:
            parser.error(f"--{name} {getattr(given, name)} is too little. Give at least {least}.")

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server is stopped too
    directory = Path(tempfile.mkdtemp(prefix="tickonce-chaos-"))
    summary, violations = run(Options(**vars(given)), directory)
    print(summary)
    if not violations:
        shutil.rmtree(directory)
        return 0
    (directory / "violations").write_text("\n".join(violations) + "\n")
    print(
        *violations[:SHOWN_VIOLATIONS],
        f"All of them, the journal, the history and the logs are in {directory}.",
        sep="\n",
        file=sys.stderr,
    )
    return 1


if __name__ == "__main__":
    sys.exit(main())
