"""Keep Alembic's autogenerate from dropping tickonce's tables, when the store is in the app's own database."""

from collections.abc import Mapping

__all__ = ["include_name"]


def include_name(name: str | None, type_: str, parent_names: Mapping[str, str | None]) -> bool:
    """Pass this to `context.configure(include_name=...)` in `env.py`, or call it from a filter of your own."""
    return not (type_ == "table" and (name or "").startswith("tickonce_"))
