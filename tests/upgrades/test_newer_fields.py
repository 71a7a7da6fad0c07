"""The last release reads each spelling of a field that it does not know, and writes it back unharmed."""

import json
import os
import subprocess
import sys

from tests.policy.test_codec import NEWER_BODIES
from tickonce.policy import codec

REWRITE = """
import json, sys, msgspec
from tickonce.policy.formats import Schedule
bodies = [msgspec.json.decode(text, type=Schedule) for text in json.load(sys.stdin)]
print(json.dumps([msgspec.json.encode(body).decode() for body in bodies]))
"""


def test_the_last_release_carries_newer_fields_along(released):
    texts = [codec.write_body(body, is_leased=False) for _, body in NEWER_BODIES.values()]
    environment = os.environ | {"PYTHONPATH": released}
    answer = subprocess.check_output(
        [sys.executable, "-c", REWRITE], input=json.dumps(texts), env=environment, text=True
    )
    assert [*map(json.loads, json.loads(answer))] == [*map(json.loads, texts)]
