"""Keeping tickonce's own calls out of the app's traces."""

import sys
from typing import Any


def mute_tracing() -> None:
    """Have OpenTelemetry's instrumented libraries make no spans in this context, for the rest of its life.

    Otherwise each poll would be a trace of its own, and each alert would export its secret URL.
    """
    context: Any = sys.modules.get("opentelemetry.context")
    if key := getattr(context, "_SUPPRESS_INSTRUMENTATION_KEY", None):  # its exporters use the same
        context.attach(context.set_value(key, True))
