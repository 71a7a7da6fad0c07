"""Run an ordinary crontab once across many hosts."""

from tickonce.contrib.crontab.model import Crontab, Entry
from tickonce.contrib.crontab.reader import read_crontab

__all__ = ["Crontab", "Entry", "read_crontab"]
