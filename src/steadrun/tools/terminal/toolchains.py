"""The installed programs that a command may need, and the packages that they have downloaded."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
MOST_LINKS = 8

_PARTS = ("bin", "lib", "lib64", "libexec", "include", "pyvenv.cfg", "versions", "version")
"""The parts of an installation that hold programs. Beside them, ~/.cargo has credentials."""
_CARGO_PARTS = ("registry/index", "registry/cache", "git/db")


def installations(variables: Mapping[str, str], root: Path) -> list[Path]:
    folders = [Path(folder) for folder in variables["PATH"].split(":") if folder]
    found = {Path(variables[n]) for n in ("RUSTUP_HOME", "GOROOT", "JAVA_HOME") if n in variables}
    for folder in folders[:]:
        # A command could have planted the project's links, and aimed them at anything.
        if not Path(os.path.realpath(folder)).is_relative_to(root) and not folder.is_relative_to(
            root
        ):
            for target in _linked_from(folder, folder.stat().st_mtime_ns):
                found.add(target)
                folders += [target.parent] if target.parent.name == "bin" else []
    # A virtual environment's interpreter is a link into another installation.
    for folder in set(folders):
        folders += [hop.parent for hop in _hops(folder / "python") if hop.parent.name == "bin"]
    for folder in set(folders):
        found.add(folder)
        if folder.name in ("bin", "shims"):
            found.update(folder.parent / part for part in _PARTS)
        if os.path.isdir(folder.parent / "src" / "runtime") and os.path.exists(folder / "go"):
            found.add(folder.parent)
    covered, home = [root, *map(Path, SYSTEM)], Path.home()
    chosen: list[Path] = []
    for path in sorted(found):
        too_wide = home.is_relative_to(path) or root.is_relative_to(path)
        if os.path.exists(path) and not too_wide and not any(map(path.is_relative_to, covered)):
            chosen.append(path)
            covered.append(path)
    return chosen


@lru_cache(64)
def _linked_from(folder: Path, changed: int) -> list[Path]:
    """Where the folder's programs really are, as conda, pipx and Homebrew lay them out."""
    try:
        with os.scandir(folder) as entries:
            links = [Path(it.path) for it in entries if it.is_symlink() and it.is_file()]
    except OSError:
        return []
    hops = (hop for link in links if os.access(link, os.X_OK) for hop in _hops(link))
    return [hop for hop in hops if not any(map(hop.is_relative_to, (*SYSTEM, "/etc")))]


def _hops(link: Path) -> Iterator[Path]:
    for _ in range(MOST_LINKS):
        if os.path.islink(link) and os.path.exists(link):
            yield (link := Path(os.path.normpath(link.parent / link.readlink())))


@dataclass
class Caches:
    variables: dict[str, str]
    lent: dict[Path, Path] = field(default_factory=dict)
    """The user's folders, read-only, by where the sandbox has them."""


def caches(own: Path, confined: bool, network: bool) -> Caches:
    """`own` is a folder that lasts from one command to the next.

    The user's downloads are only read, so a command cannot plant code that is later built outside.
    """
    gopath = (os.environ.get("GOPATH") or "~/go").split(":")[0]
    modules = Path(os.environ.get("GOMODCACHE") or f"{gopath}/pkg/mod").expanduser()
    cargo = Path(os.environ.get("CARGO_HOME") or "~/.cargo").expanduser()
    found = Caches({"XDG_CACHE_HOME": str(own), "npm_config_cache": str(own / "npm")})
    if not confined:
        found.variables |= {"GOMODCACHE": str(modules), "CARGO_HOME": str(cargo)}
    elif network:
        found.variables |= {"GOMODCACHE": str(own / "go"), "CARGO_HOME": str(own / "cargo")}
        found.variables["GOFLAGS"] = "-modcacherw"  # Or the folder could not be deleted.
    else:
        offline = {"GOPROXY": "off", "CARGO_NET_OFFLINE": "true", "UV_OFFLINE": "1"}
        found.variables |= {**offline, "npm_config_offline": "true", "GOMODCACHE": str(modules)}
        wanted = {modules: modules, **{Path("/tmp/.cargo", p): cargo / p for p in _CARGO_PARTS}}
        found.lent = {inside: path for inside, path in wanted.items() if os.path.isdir(path)}
    return found
