from tests.accounting.conftest import app  # noqa: F401
