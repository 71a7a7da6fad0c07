"""The seeds of a simulation. `TICKONCE_SIMULATIONS` asks for that many new ones, from `TICKONCE_SEED` if it is set."""

import os
import random

import pytest

MORE = int(os.environ.get("TICKONCE_SIMULATIONS", 0))


def with_seeds(count):
    """Give a test its `seeds` in two parts, of which the longer is marked as slow."""
    first = int(os.environ.get("TICKONCE_SEED", random.randrange(10**9) if MORE else 0))
    seeds = range(first, first + (MORE or count))
    few = count // 4
    parts = [pytest.param(seeds[:few], id="first"), pytest.param(seeds[few:], id="rest", marks=pytest.mark.slow)]
    return pytest.mark.parametrize("seeds", parts if seeds[few:] else parts[:1])
