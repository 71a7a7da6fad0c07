"""Every page at every width from 320 px up, with ordinary and with large text."""

import re

import pytest

from tests.support.waiting import wait_until
from tests.web.browsing import tab, visit
from tests.web.site import Site, encoded
from tickonce import Limit, daily
from tickonce.web import serving
from tickonce.web.rendering import STATIC

NARROWEST, WIDEST = 320, 1440
FAULTS = """() => {
    const faults = [], root = document.querySelector("dialog[open]") ?? document.body;
    if (document.documentElement.scrollWidth > innerWidth) faults.push("The page scrolls sideways.");
    const texts = document.createTreeWalker(root, NodeFilter.SHOW_TEXT), range = new Range();
    while (texts.nextNode()) {
        const text = texts.currentNode, parent = text.parentElement;
        if (!parent.checkVisibility() || parent.closest("pre, svg, .skip")) continue;
        const frame = (parent.closest("td, th, .card, dialog") ?? document.body).getBoundingClientRect();
        const mayBeCut = getComputedStyle(parent.closest(".clip, .namespace") ?? parent).whiteSpace === "nowrap"
            && parent.closest(".clip, .namespace");
        for (const word of text.data.matchAll(/(?<!\\S)[A-Za-z]{2,12}(?![^\\s.,:…])/g)) {
            range.setStart(text, word.index);
            range.setEnd(text, word.index + word[0].length);
            const boxes = [...range.getClientRects()];
            if (mayBeCut) {
                if (mayBeCut.clientWidth < 40) faults.push(`"${word[0]}" has no room.`);
            } else if (new Set(boxes.map((box) => box.top)).size > 1) faults.push(`"${word[0]}" is broken.`);
            else if (boxes.some((box) => box.right > frame.right + 1 || box.left < frame.left - 1))
                faults.push(`"${word[0]}" sticks out.`);
        }
    }
    return [...new Set(faults)];
}"""


def tightest_widths(font_size):
    """A layout only gains room until the next media query changes it, so each is tried at its narrowest."""
    sheets = "".join(path.read_text() for path in STATIC.glob("*.css"))
    queries = re.findall(r"@media \(max-width: ([\d.]+)(em|px)\)", sheets)
    firsts = {int(float(size) * (font_size if unit == "em" else 1)) + 1 for size, unit in queries}
    return sorted({NARROWEST, WIDEST, *(width for width in firsts if width > NARROWEST)})


@pytest.fixture(scope="module")
def crowded():
    """A server, and the addresses of its pages, which have all that takes room."""

    def copy(run):
        run.progress(250, 1000, "orders")
        site.is_over.wait()

    with Site() as site, serving(site.client, port=0) as server:
        site.add("copy", handler=copy, limit=Limit(running=1, rate="1000/1h", name="crm"))
        site.add("billing", handler=lambda run: 1 / (run.key == "globex"), missed="all", on_failure="hold")
        site.add("email", after="billing")
        billing = site.client["billing"]
        billing.schedule_many(dict.fromkeys(["acme", "globex", "northwind"], daily("03:00", tz="America/New_York")))
        failed = [site.reaches(billing.trigger(key), "failed").id for key in ("acme", "northwind")]
        site.reaches(billing.trigger("globex"), "succeeded")
        billing.pause("acme", reason="unpaid since March", until="2d")
        site.run("echo", "failed"), site.run("copy", "running")
        wait_until(lambda: site.client["copy"].get().running.progress, "the run's progress")
        jobs = ["/jobs/billing", "/jobs/billing?key=acme", "/jobs/copy?over=runs"]
        yield (
            server,
            ["/?q=acme", "/timeline", "/runs", f"/runs/{encoded(failed[0])}", "/workers", "/audit", *jobs, "/"],
        )


@pytest.mark.parametrize("font_size", [16, 32])
def test_every_word_is_whole_and_in_view(browser, crowded, font_size):
    (server, paths), faults = crowded, {}

    def look(what):
        for width in tightest_widths(font_size):
            page.set_viewport_size({"width": width, "height": 800})
            if found := page.evaluate(FAULTS):
                faults[what, width] = found

    with tab(browser, base_url=server.url) as page:
        page.context.new_cdp_session(page).send("Page.setFontSizes", {"fontSizes": {"standard": font_size}})
        page.goto("/")
        look("the login page")
        page.context.request.get(server.link)
        for path in paths:
            visit(page, path)
            page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
            look(path)
        assert page.evaluate("parseFloat(getComputedStyle(document.body).fontSize)") == font_size * 14 / 16
        visit(page, "/jobs/billing?key=globex")
        for dialog in page.locator("dialog").all():
            dialog.evaluate("each => each.showModal()")
            look(dialog.get_attribute("id"))
            dialog.evaluate("each => each.close()")
    assert not faults, "\n".join(f"{what} at {width} px: {' '.join(found)}" for (what, width), found in faults.items())
