from support.stores import location  # noqa: F401
