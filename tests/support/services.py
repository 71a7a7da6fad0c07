"""Stand-ins for chat and paging services, as an `Endpoint`'s `status`. Each keeps to its service's documented rules.

`shown` has the lines that a reader would see, and `mentions` whom they would notify.
"""

import html
import json
import re
from datetime import datetime

from cronsim import CronSim

ROUTING_KEY = "R0" + "s3cr3t" * 5


def utf16_length(text):
    return len(text.encode("utf-16-le")) // 2


class Service:
    accepted = 200

    def __init__(self):
        self.shown, self.mentions, self.refusals = [], [], []

    def __call__(self, request):
        try:
            assert request.headers["Content-Type"].startswith("application/json")
            self.take(json.loads(request.body), request)
        except (AssertionError, KeyError, ValueError) as error:
            self.refusals.append(error)
            return 400
        return self.accepted


class Slack(Service):
    def take(self, body, request):
        text = body["text"]
        assert text, "no_text"
        assert len(text) <= 40_000, "it would be cut"
        self.mentions += re.findall("<[!@#][^>]+>", text) + re.findall(r"@\w+", text) * bool(body.get("link_names"))
        self.shown += html.unescape(text if body.get("mrkdwn") is False else re.sub("[*_`]", "", text)).splitlines()


class Discord(Service):
    def take(self, body, request):
        content = body["content"]
        assert 0 < utf16_length(content) <= 2000
        assert request.query["wait"] == ["true"], "a failure to post would go unreported"
        if body.get("allowed_mentions", {}).get("parse") != []:
            self.mentions += re.findall(r"@everyone|@here|<@&?\d+>", content)
        for place, part in enumerate(content.split("```")):
            self.shown += (part if place % 2 else re.sub("[*_`]", "", part)).strip().splitlines()


class Teams(Service):
    accepted = 202

    def take(self, body, request):
        assert 2 * utf16_length(request.body) <= 28_000
        assert body["type"] == "message"
        [attachment] = body["attachments"]
        assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
        card = attachment["content"]
        assert card["type"] == "AdaptiveCard" and "1.2" <= card["version"] <= "1.5"
        self.mentions += re.findall("<at>.*?</at>", request.body) + card.get("msteams", {}).get("entities", [])
        for block in card["body"]:
            assert block["type"] == "RichTextBlock", "a TextBlock would read Markdown"
            self.shown.append("".join(run["text"] for run in block["inlines"] if run["type"] == "TextRun"))


class PagerDuty(Service):
    accepted = 202

    def __init__(self):
        super().__init__()
        self.incidents = {}

    def take(self, body, request):
        assert body["routing_key"] == ROUTING_KEY and len(request.body.encode()) <= 512_000
        assert 0 < len(body["dedup_key"]) <= 255
        if body["event_action"] == "resolve":
            self.incidents.pop(body["dedup_key"], None)  # an unknown key is accepted, and does nothing
            return
        payload = body["payload"]
        assert body["event_action"] == "trigger" and payload["source"] and 0 < len(payload["summary"]) <= 1024
        assert payload["severity"] in ("critical", "error", "warning", "info")
        datetime.fromisoformat(payload["timestamp"])
        self.incidents[body["dedup_key"]] = payload
        self.shown.append(payload["summary"])


class Sentry:
    """Takes envelopes. Like Sentry, it answers 200 before it judges a check-in, and then drops a bad one."""

    def __init__(self):
        self.events, self.check_ins, self.monitors, self.dropped = [], [], {}, []

    def __call__(self, request):
        lines = [json.loads(line) for line in request.body.splitlines()[1:]]
        for header, item in zip(lines[::2], lines[1::2], strict=True):
            if header["type"] == "event":
                self.events.append(item)
            elif header["type"] == "check_in":
                try:
                    self.check_in(item)
                except Exception as error:
                    self.dropped.append((item, error))
        return 200

    def check_in(self, item):
        slug = item["monitor_slug"]
        assert re.fullmatch("[a-z0-9_-]{1,50}", slug) and re.fullmatch("[0-9a-f]{32}", item["check_in_id"])
        if config := item.get("monitor_config"):
            schedule = config["schedule"]
            if schedule["type"] == "crontab":
                assert len(schedule["value"].split()) == 5 and next(CronSim(schedule["value"], datetime(2027, 1, 1)))
                assert config["timezone"] == "UTC" or "/" in config["timezone"]
            else:
                assert schedule["value"] >= 1 and schedule["unit"] in ("minute", "hour", "day", "week", "month", "year")
            assert 1 <= config["checkin_margin"] <= 40_320 and 1 <= config["max_runtime"] <= 10_080
            self.monitors[slug] = config
        assert slug in self.monitors and item["status"] in ("in_progress", "ok", "error")
        earlier = [each["status"] for each in self.check_ins if each["check_in_id"] == item["check_in_id"]]
        assert set(earlier) <= {"in_progress"}, "it has finished"
        self.check_ins.append(item)
