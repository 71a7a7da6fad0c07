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
