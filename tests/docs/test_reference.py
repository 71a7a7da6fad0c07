"""The reference and the docstrings cover the public API, and the stated defaults are the real ones."""

import inspect
import re

import pytest

import tickonce
from tests.support.manual import ROOT
from tickonce import Event, JobOptions, Retention, Scheduler, Store
from tickonce.values.aio import blocking

REFERENCE = ROOT / "docs/reference.md"
TEXT = REFERENCE.read_text(encoding="utf-8")
PUBLIC = {name: getattr(tickonce, name) for name in tickonce.__all__}
SECTIONS = dict(re.findall(r"(?ms)^##+ ([^\n]+)\n(.*?)(?=^##+ |\Z)", TEXT))
SCHEDULING = ["Scheduling and control", "Schedules", "Running ticks yourself", "Failures", "Pausing"]
CONTROLS = ["Declaring jobs", "Commands", *SCHEDULING, "Events"]
HOMES = {
    "Scheduler": ["Scheduler", "Starting and stopping", "Groups", "Wrappers", "Reads", "Timers", *CONTROLS],
    "Jobs": ["Declaring jobs", "Commands", "Groups"],
    "Job": CONTROLS,
    "StoredJob": SCHEDULING,
    "JobOptions": ["Options"],
    "Page": ["Reads"],
    "acting_as": ["AuditEntry"],
    "Store": ["Other modules"],
}
"""The headings that document a name, where it has none of its own."""


def methods_of(public):
    """The public methods and properties that tickonce gives a class, inherited ones too."""
    bases = [base for base in reversed(getattr(public, "__mro__", ())) if base.__module__.startswith("tickonce")]
    members = {name: member for base in bases for name, member in vars(base).items() if not name.startswith("_")}
    return {name: each for name, each in members.items() if callable(each) or isinstance(each, property | blocking)}


def parameters_of(function):
    function = getattr(function, "__wrapped__", function)
    return set(inspect.signature(function).parameters) if inspect.isfunction(function) else set()


def names_in(public):
    """A public object's members, fields and parameters."""
    methods = methods_of(public)
    fields = getattr(public, "__struct_fields__", getattr(public, "__optional_keys__", ()))
    parameters = (name for each in (public, *methods.values()) for name in parameters_of(each))
    return {*methods, *fields, *parameters} - {"self", "generator", "app"}  # those three are never written


def stated_defaults(heading):
    """The first table under a heading, as options and the values of their defaults."""
    section = TEXT.split(f"# {heading}\n", 1)[1].split("| --- | --- | --- |\n", 1)[1].split("\n\n", 1)[0]
    rows = re.findall(r"^\| `(\w+)` \| `(.+?)` \|", section, re.MULTILINE)
    return {option: eval(default, {"Retention": Retention}) for option, default in rows}


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_and_its_methods_have_docstrings(name):
    parts = {name: PUBLIC[name], **methods_of(PUBLIC[name])}
    assert [part for part, value in parts.items() if not (value.__doc__ or "").strip()] == []


def sections_about(name):
    """The text under the heading that documents a name. A word elsewhere on the page says nothing about it."""
    public = PUBLIC[name]
    if isinstance(public, type) and issubclass(public, Exception | Event):
        return [SECTIONS["Errors" if issubclass(public, Exception) else "Events"]]
    if public.__module__.startswith("tickonce.timetables") and name not in SECTIONS:
        return [SECTIONS["Timetables"]]
    return [SECTIONS[heading] for heading in HOMES.get(name, [name])]


def missing_from(sections, names):
    return set(names) - set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", "\n".join(sections)))))


@pytest.mark.parametrize("name", PUBLIC)
def test_the_reference_has_a_name_with_its_members_and_parameters(name):
    sections = sections_about(name)
    # A store's methods have a page of their own.
    members = () if PUBLIC[name] is Store else names_in(PUBLIC[name])
    assert name in SECTIONS or not missing_from(sections, [name])
    assert missing_from(sections, members) == set()


def test_a_member_that_is_only_documented_elsewhere_is_missing():
    assert missing_from(sections_about("Problem"), ["kind", "lateness"]) == {"lateness"}


def test_the_reference_marks_the_calls_that_have_aio():
    methods = (method for public in PUBLIC.values() for method in methods_of(public).items())
    assert set(re.findall(r"(\w+)\([^`]*` ⇄", TEXT)) == {name for name, each in methods if isinstance(each, blocking)}


def test_the_scheduler_has_the_stated_defaults():
    parameters = inspect.signature(Scheduler).parameters
    assert stated_defaults("Scheduler") == {name: parameter.default for name, parameter in parameters.items()}


def test_a_job_has_the_stated_defaults():
    stated = stated_defaults("Options")
    assert stated.keys() == JobOptions.__optional_keys__
    plain, spelt_out = (Scheduler().job("job", **options)(lambda: None).definition for options in ({}, stated))
    assert (spelt_out.registration(), spelt_out.when) == (plain.registration(), plain.when)
