"""`tickonce coverage` and `stats`."""

import csv
import io
from pathlib import Path

import pytest

from tickonce import Scheduler, monthly
from tickonce.testing import Harness

KEYS = ["acme", "Müller, Inc", "007", "=1+1", "'quoted"]


@pytest.fixture
def billed(cli):
    """Calls the command on a job whose keys were all billed in January, and of which acme failed in February."""
    scheduler = Scheduler()
    with Harness(scheduler) as harness:
        bill = scheduler.job("bill", missed="all")(lambda run: 1 / (f"{run.key} {run.period}" != "acme 2024-02"))
        bill.schedule_many(dict.fromkeys(KEYS, monthly(2)))
        harness.advance("35d", raise_errors=False)
        yield lambda *words: cli(*words, scheduler=scheduler)


def test_the_exit_status_says_whether_all_succeeded(billed):
    assert billed("coverage", "bill", "2024-01") == (0, "bill, 2024-01: 5 of 5 keys succeeded.\n", "")
    assert billed("coverage", "bill", "2024-02")[:2] == (1, "bill, 2024-02: 4 of 5 keys succeeded.\nfailed  1  acme\n")
    assert billed("coverage", "bill", "2020")[:2] == (1, "No key of bill has a tick in 2020.\n")
    report = billed("coverage", "bill", "2024-02", "--json").json
    assert (report["period"], report["ok"], len(report["counts"])) == ("2024-02", False, 7)
    assert report["keys"]["failed"] == ["acme"]


def test_keys_stay_text_in_a_spreadsheet_and_can_be_expected_again(billed):
    cells = [row[0] for row in csv.reader(io.StringIO(billed("coverage", "bill", "2024-01", "--csv").out))]
    assert cells == ["key", "''quoted", "'007", "'=1+1", "Müller, Inc", "acme"]
    with open("keys.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(zip(cells))
    assert billed("coverage", "bill", "2024-01", "--expect", "keys.csv").status == 0


@pytest.mark.parametrize(
    "text",
    [
        "007\nnew",
        "\ufeff007\r\nnew\r\n",
        "007\rnew\r",
        "\n 007\t\n\n\xa0new \nnew\n",
        'Customer ID\n"007"\n"new"\n',
        "```\nsep=,\n007\nnew\n```\n",
        "key;;\n007;;\n;;\nnew;;\n",
    ],
)
def test_expected_keys_are_read_as_people_save_them(billed, text):
    Path("keys.txt").write_bytes(text.encode())
    assert billed("coverage", "bill", "2024-01", "--expect", "keys.txt", "--json").json["keys"]["absent"] == ["new"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"acme\nacme,Acme Ltd\n", "line 2: 'acme,Acme Ltd' seems to have several columns"),
        (b'acme\r\n\r\n"open\r\n', "line 3: '\"open' seems to have several columns, or an open quote"),
        (b"acme\nM\xfcller\n", "line 2: this is not UTF-8"),
        (b"1.23457E+11\n", "line 1: 1.23457E+11 is a number that a spreadsheet has rounded"),
        (b"a\x00b\n", "line 1: The key 'a\\x00b' has a control character"),
        (b"Customers of May\nkey\nacme\n", "line 2: 'key' seems to be a heading"),
        (b"key\n\n", "keys.txt has no keys"),
    ],
)
def test_a_bad_file_is_refused_by_line(billed, data, message):
    Path("keys.txt").write_bytes(data)
    result = billed("coverage", "bill", "2024-01", "--expect", "keys.txt")
    assert (result.status, result.out) == (1, "") and message in result.err


def test_stats(billed):
    header, *lines = billed("stats", "bill", "--since", "60d").out.splitlines()
    assert header.split()[:4] == ["DAY", "(UTC)", "SUCCEEDED", "FAILED"]
    assert [line.split()[:3] for line in lines] == [["2024-01-02", "5", "0"], ["2024-02-02", "4", "1"]]
    [row] = billed("stats", "bill", "--json").json
    assert (row["start"], row["counts"]["failed"], row["duration"]) == ("2024-02-02T00:00:00Z", 1, {"p50": 0, "p95": 0})
    assert billed("stats", "bill", "--by", "hour").out == "No run has ended in that time.\n"
    assert "--by='week' is not one of" in billed("stats", "bill", "--by", "week").err
