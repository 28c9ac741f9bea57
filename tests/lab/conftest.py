from support.flows import mail  # noqa: F401
