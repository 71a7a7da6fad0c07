"""The reference and the docstrings cover the public API, and the stated defaults are the real ones."""

import inspect
import re

import pytest

import tickonce
from tests.support.manual import ROOT, code_spans
from tickonce import JobOptions, Retention, Scheduler, Store
from tickonce.values.aio import blocking

REFERENCE = ROOT / "docs/reference.md"
TEXT = REFERENCE.read_text(encoding="utf-8")
PUBLIC = {name: getattr(tickonce, name) for name in tickonce.__all__}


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


def test_the_reference_has_every_name_member_and_parameter():
    written = set(re.findall(r"\w+", " ".join(code_spans(REFERENCE))))
    # A store's methods have a page of their own.
    wanted = {name: {name} if public is Store else {name, *names_in(public)} for name, public in PUBLIC.items()}
    assert {name: missing for name, names in wanted.items() if (missing := names - written)} == {}


def test_the_reference_marks_the_calls_that_have_aio():
    methods = (method for public in PUBLIC.values() for method in methods_of(public).items())
    assert set(re.findall(r"`(\w+)\([^`]*` ⇄", TEXT)) == {name for name, each in methods if isinstance(each, blocking)}


def test_the_scheduler_has_the_stated_defaults():
    parameters = inspect.signature(Scheduler).parameters
    assert stated_defaults("Scheduler") == {name: parameter.default for name, parameter in parameters.items()}


def test_a_job_has_the_stated_defaults():
    stated = stated_defaults("Options")
    assert stated.keys() == JobOptions.__optional_keys__
    plain, spelt_out = (Scheduler().job("job", **options)(lambda: None).definition for options in ({}, stated))
    assert (spelt_out.registration(), spelt_out.when) == (plain.registration(), plain.when)
