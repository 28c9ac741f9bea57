from support.flows import cli, mail  # noqa: F401
