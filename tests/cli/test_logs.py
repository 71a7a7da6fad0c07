"""The log of `tickonce run`."""

import logging
from types import SimpleNamespace

from tickonce.cli.logs import set_up_logging
from tickonce.worker.lines import Line, logger, write_lines


def test_a_batch_is_written_in_few_whole_pieces_even_if_its_last_line_is_filtered_out(monkeypatch):
    writes = []
    monkeypatch.setattr("sys.stderr", SimpleNamespace(write=writes.append, flush=lambda: None, isatty=lambda: False))
    for each in (logging.root, logger, logging.getLogger("uvicorn")):
        monkeypatch.setattr(each, "handlers", [])
        monkeypatch.setattr(each, "level", each.level)
    monkeypatch.setattr(logger, "filters", [lambda record: record.msg != "hidden"])
    set_up_logging(None)

    write_lines("w", [Line(0, logging.INFO, "line %d", (n,)) for n in range(200)] + [Line(0, logging.INFO, "hidden")])
    assert [int(line.split()[-1]) for line in "".join(writes).splitlines()] == list(range(200))
    assert len(writes) < 5 and all(len(text) <= 4096 and text.endswith("\n") for text in writes)
    logger.warning("the app's own")
    assert writes[-1].endswith("WARNING the app's own\n")
    logging.root.setLevel(logging.WARNING)  # which also clears the loggers' caches of their levels
