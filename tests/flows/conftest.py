from telemetry.conftest import collector  # noqa: F401

from support.flows import cli, mail  # noqa: F401
