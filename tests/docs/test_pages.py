"""What the pages point at exists."""

import re
from urllib.parse import unquote, urlsplit

import pytest

from tests.support.manual import DOCS, PAGES, ROOT, anchors, code_spans, links, name_of
from tickonce import __version__


def resolves(page, link):
    parts = urlsplit(link)
    target = page.parent / unquote(parts.path) if parts.path else page
    return target.exists() and (not parts.fragment or target.suffix != ".md" or parts.fragment in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_relative_links_resolve(page):
    assert [link for link in links(page) if not urlsplit(link).scheme and not resolves(page, link)] == []


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.+?\]\((docs/[^)]+)\)", (ROOT / "README.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert sorted(listed) == sorted(map(name_of, DOCS))


@pytest.mark.parametrize("page", ["docs/architecture.md", "CONTRIBUTING.md"])
def test_the_files_that_contributors_are_sent_to_exist(page):
    paths = [span for span in code_spans(ROOT / page) if re.fullmatch(r"[\w./-]+(/|\.py|\.sql)", span)]
    assert paths
    assert [path for path in paths if not (ROOT / path).exists() and not (ROOT / "src/tickonce" / path).exists()] == []


def test_the_changelog_has_this_release():
    heading = "Unreleased" if ".dev" in __version__ else __version__
    assert f"\n## {heading}\n" in (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
