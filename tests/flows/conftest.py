from telemetry.conftest import collector  # noqa: F401

from support.flows import mail  # noqa: F401
