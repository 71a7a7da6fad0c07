"""Run ids, lanes, and the limits on names."""

import pytest

from tickonce import InvalidValue
from tickonce.policy import names
from tickonce.policy.names import Lane, Tick


@pytest.mark.parametrize(
    ("tick", "run_id"),
    [
        (Tick("job", "", 0, False), "job@1970-01-01T00:00:00Z"),
        (Tick("job", "acme", 1500, False), "job/acme@1970-01-01T00:00:01.500Z"),
        (Tick("job", "acme", 0, True), "job/acme@1970-01-01T00:00:00Z~trigger"),
        (Tick("a/b%2F", "", 0, False), "a%2Fb%252F@1970-01-01T00:00:00Z"),
        (Tick("a@b", "x/y@z%2F~trigger", 0, False), "a@b/x/y@z%2F~trigger@1970-01-01T00:00:00Z"),
    ],
)
def test_run_ids_both_ways(tick, run_id):
    assert (tick.id, names.parse_run_id(run_id)) == (run_id, tick)


@pytest.mark.parametrize(
    "text", ["", "job", "job@today", "job@2027-01-05T03:11:00", "@2027-01-05T03:11:00Z", "job/a\tb@2027-01-05T03:11Z"]
)
def test_what_is_no_run_id(text):
    with pytest.raises(InvalidValue, match="is not a run id"):
        names.parse_run_id(text)


@pytest.mark.parametrize(
    ("lane", "name"),
    [
        (Lane("job"), "job"),
        (Lane("manual"), "manual"),
        (Lane("job", "unreadable"), "job\tunreadable"),
        (Lane("job", "lost", spent=True), "job\tlost\tspent"),
        (
            Lane("job", "failing", manual=True, spent=True, large=True, suspect=True, behind=True, takeover=True),
            "job\tfailing\tmanual\tspent\tlarge\tsuspect\tbehind\ttakeover",
        ),
    ],
)
def test_lanes_both_ways(lane, name):
    assert (names.lane_name(lane), names.parse_lane(name)) == (name, lane)


def test_a_newer_releases_flag_in_a_lane_is_passed_over():
    assert names.parse_lane("job\tnewer\tmanual") == Lane("job", manual=True)


@pytest.mark.parametrize(
    ("name", "moved"),
    [("job\tfailing", "job\tfailing\ttakeover"), ("job\ttakeover", "job\ttakeover"), ("job\tsuspect", "job\tsuspect")],
)
def test_the_lane_for_a_lease_that_has_run_out(name, moved):
    assert names.takeover_lane(name) == moved


@pytest.mark.parametrize(("check", "most"), [(names.check_job_name, 200), (names.check_key, 1000)])
def test_a_name_is_limited_in_bytes_and_is_text_with_no_control_character(check, most):
    longest = "é" * (most // 2)
    assert check(longest) == longest
    for bad in (longest + "a", "a\tb", "a\0", 7):
        with pytest.raises(InvalidValue):
            check(bad)


def test_only_a_key_may_be_empty():
    assert names.check_key("") == ""
    with pytest.raises(InvalidValue):
        names.check_job_name("")
