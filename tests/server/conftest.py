from support.serving import http, refunds, shop  # noqa: F401
