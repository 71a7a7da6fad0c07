"""Windows' paths. See also tests/elsewhere."""

from pathlib import Path

import pytest

from tickonce.cli import target


@pytest.mark.parametrize("app", [r"C:\proj\shop.py:scheduler", r"C:\proj\shop.py", "C:/proj/shop.py:scheduler"])
def test_a_path_may_begin_with_a_drive(app, tmp_path, monkeypatch):
    (tmp_path / "C:/proj").mkdir(parents=True)
    (tmp_path / "C:/proj/shop.py").write_text("import tickonce\nscheduler = tickonce.Scheduler(namespace='shop')")
    monkeypatch.setattr(target, "Path", lambda path="": Path(path.replace("\\", "/")))
    assert target.load(app).namespace == "shop"
