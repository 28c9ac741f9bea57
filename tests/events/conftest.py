from contextlib import closing

import pytest

from steadrun.events.store import StoreAddress
from steadrun.events.stores import open_store
from support.postgres import shared_server


@pytest.fixture
def server():
    yield (postgres := shared_server())
    if not postgres.running:
        postgres.start()


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "a b?#%.sqlite")
    return shared_server().new_database()


@pytest.fixture
def store(location):
    with closing(open_store(StoreAddress(location))) as opened:
        yield opened
