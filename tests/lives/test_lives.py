"""Whole lives of a key, judged by the manual alone. TICKONCE_LIVES is how many, from the seed TICKONCE_FIRST_LIFE."""

import os

import pytest

from tests.lives.drawing import draw_life
from tests.lives.playing import play, tell

FIRST = int(os.environ.get("TICKONCE_FIRST_LIFE", 0))
SEEDS = range(FIRST, FIRST + int(os.environ.get("TICKONCE_LIVES", 1000)))
BATCH = 250
FURTHER_BATCHES = [pytest.param(first, marks=pytest.mark.slow) for first in SEEDS[BATCH::BATCH]]


@pytest.mark.parametrize("first", [FIRST, *FURTHER_BATCHES])
def test_every_period_runs_once_or_has_a_row_that_says_why_not(first):
    lives = map(draw_life, range(first, min(first + BATCH, SEEDS.stop)))
    broken = [life for life in lives if play(life)[0]]
    if broken:
        stories = "\n\n".join(tell(life) for life in broken[:3])
        pytest.fail(f"These lives went wrong: {[life.seed for life in broken]}\n\n{stories}", pytrace=False)
