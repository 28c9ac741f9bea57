import pytest

from steadrun.testing import LocalRuntime
from support.stores import location  # noqa: F401
from workflows.shop import NOON, Shop


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def clocked(tmp_path):
    with LocalRuntime(now=NOON, store=tmp_path / "store") as runtime:
        yield runtime
