"""A fixture for tests that hold on both databases."""

import pytest

from support.postgres import shared_server


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "a b?#%.sqlite")
    return shared_server().new_database()
