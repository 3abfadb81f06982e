import pytest


@pytest.fixture(autouse=True)
def seeded():
    pytest.importorskip("torch").manual_seed(0)


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", "error::revenant.ExportWarning")
