"""A tenant is part of a name. The default tenant's names are stored as they are."""

from steadrun.errors import SetupError, UnknownRun

DEFAULT_TENANT = "default"
SYSTEM = ""
"""Holds what belongs to no tenant. It is not a name that a caller can give."""
MAX_TENANT_CHARACTERS = 100

_MARK = "\x1f"
"""Not printable, so no name that a caller gives begins with it."""


def checked_tenant(name: object) -> str:
    if not (isinstance(name, str) and name.isprintable() and name and name == name.strip()):
        raise SetupError("a tenant's name must be printable text, with no space at either end")
    if len(name) > MAX_TENANT_CHARACTERS:
        raise SetupError(f"a tenant's name is over the limit of {MAX_TENANT_CHARACTERS} characters")
    return name


def scoped(tenant: str, name: str) -> str:
    """Return what a stream, a run or a namespace is called among those of all tenants."""
    if name.startswith(_MARK):
        raise UnknownRun(f"there is nothing named {name!r}")
    return name if tenant == DEFAULT_TENANT else f"{_MARK}{tenant}{_MARK}{name}"


def unscoped(key: str) -> tuple[str, str]:
    """Return the tenant and the name."""
    if not key.startswith(_MARK):
        return DEFAULT_TENANT, key
    tenant, _, name = key[1:].partition(_MARK)
    return tenant, name
