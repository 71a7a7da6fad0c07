"""What a page's HTML shows."""

import html
import re


def text(response):
    """What a reader sees."""
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", response.raise_for_status().text)).split())


def rows(response, kind):
    return [html.unescape(name) for name in re.findall(f'id="{kind} ([^"]*)"', response.raise_for_status().text)]


def buttons(response):
    """The controls that act at once."""
    return re.findall("<button[^>]* data-post=[^>]*>([^<]*)<", response.raise_for_status().text)


def statuses(response):
    """The first group of statuses."""
    group = re.search('class="statuses">(.*?</span>) ?</span>', response.raise_for_status().text)[1]
    return re.findall("</i>([^<]*)", group)


def press(http, page, label):
    """Send what the first button with this label sends."""
    button = re.search(f"<button([^>]*)>{label}<", page.text)[1]
    path, body = (html.unescape(re.search(f'data-{name}="([^"]*)"', button)[1]) for name in ("post", "body"))
    return http.post(path, content=body, headers={"Content-Type": "application/json"}).raise_for_status().json()
