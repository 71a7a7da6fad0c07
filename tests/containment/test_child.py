"""A child process: its calls to its worker, and what it puts back between runs."""

import logging
from contextlib import suppress
from multiprocessing import Pipe
from threading import Thread

import pytest

from tickonce.worker.processes.channel import Channel, Gone
from tickonce.worker.processes.leftovers import Surroundings


def test_a_call_that_was_cut_short_does_not_give_its_answer_to_the_next():
    ours, theirs = Pipe()
    interrupts = [KeyboardInterrupt]

    def before_read():
        if interrupts:
            raise interrupts.pop()

    def serve():
        with suppress(Gone), theirs:
            Channel(theirs, "a b").serve()

    (server := Thread(target=serve)).start()
    with ours:
        channel = Channel(ours, None, before_read)
        with pytest.raises(KeyboardInterrupt):
            channel.call("upper")
        assert channel.call("split") == ["a", "b"]
    server.join()


def test_a_runs_changes_to_the_root_logger_do_not_reach_the_next():
    surroundings, before = Surroundings(), (list(logging.root.handlers), logging.root.level)
    logging.root.handlers = [logging.NullHandler()]
    logging.root.setLevel(logging.CRITICAL)
    surroundings.restore()
    assert (logging.root.handlers, logging.root.level) == before
