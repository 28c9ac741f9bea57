"""bubblewrap: no network, and no files but the project's and the installed programs'."""

import logging
import os
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from steadrun.tools.project import Project, is_env_file
from steadrun.tools.terminal.environment import host_program
from steadrun.tools.terminal.toolchains import SYSTEM, installations

Access = Literal["read", "files", "all"]
"""What a command may change: nothing, the project's files, or those and its git history."""

_ISOLATION = ("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL")
_ETC = ("alternatives", "ld.so.cache", "passwd", "group", "hosts", "localtime", "os-release")
_FOR_THE_NETWORK = (
    *("/etc/resolv.conf", "/etc/nsswitch.conf", "/etc/ssl/certs", "/etc/ssl/cert.pem"),
    *("/etc/pki/tls/certs", "/etc/pki/ca-trust", "/etc/ca-certificates"),
)
CACHE = Path("/tmp/.cache")
_SCRATCH_BYTES = 1 << 30

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Bubblewrap:
    program: str
    options: tuple[str, ...]


@dataclass(frozen=True)
class Beyond:
    """What a command gets besides the project and the programs."""

    mounts: Mapping[Path, bool]
    """Whether each may be written."""
    network: bool
    cache: Path | None
    lent: Mapping[Path, Path]


class NoSandbox(Exception):
    """The message says why, and what to do."""


def find_sandbox() -> Bubblewrap:
    if (program := host_program("bwrap", Path.cwd())) is None:
        raise NoSandbox("bubblewrap is not installed (apt install bubblewrap)")
    if isinstance(found := _tried(program), str):
        raise NoSandbox(found)
    return found


@cache
def _tried(program: str) -> Bubblewrap | str:
    # Releases before 0.7, such as Ubuntu 22.04's, and any that is setuid, refuse `--size`.
    for size in (["--size", str(_SCRATCH_BYTES)], []):
        options = [*_ISOLATION, "--proc", "/proc", "--dev", "/dev", *size, "--tmpfs", "/tmp"]
        for path in (*SYSTEM, *(f"/etc/{name}" for name in _ETC)):
            options += ["--ro-bind-try", path, path]
        trial = [program, *options, "/bin/sh", "-c", ":"]
        done = subprocess.run(trial, capture_output=True, stdin=subprocess.DEVNULL)
        if done.returncode == 0:
            return Bubblewrap(program, tuple(options))
    said = " ".join(done.stderr.decode(errors="replace").split())
    problem = (
        f"bubblewrap cannot start here ({said}). It needs user namespaces, which containers and "
        "Ubuntu 24.04's AppArmor forbid by default"
    )
    log.warning("terminal commands have no sandbox: %s", problem)
    return problem


def confinement(
    project: Project,
    cwd: Path,
    access: Access,
    variables: Mapping[str, str],
    hide_env: bool,
    beyond: Beyond,
) -> list[str]:
    """Return the options for one command. A later mount covers an earlier one."""
    root, options = project.root, list[str]()

    def mount(path: Path, writable: bool = False, at: Path | None = None) -> None:
        options.extend(["--bind" if writable else "--ro-bind", str(path), str(at or path)])

    if beyond.network:
        options.append("--share-net")
        for name in _FOR_THE_NETWORK:
            options += ["--ro-bind-try", name, name]
    for path in installations(variables, root):
        mount(path)
    if beyond.cache:
        mount(beyond.cache, True, CACHE)
    for inside, path in beyond.lent.items():
        mount(path, at=inside)
    for path, writable in sorted(beyond.mounts.items()):
        mount(path, writable and access != "read")
    mount(root, access != "read")
    for path in _git_folders(root):
        mount(path, access == "all")
    for path in _secrets(project, hide_env):
        hiding = ["--tmpfs"] if path.is_dir() else ["--dev-bind", "/dev/null"]
        options += [*hiding, str(path)]
    return [*options, "--remount-ro", "/", "--chdir", str(cwd), "--"]


def _git_folders(root: Path) -> Iterator[Path]:
    git = root / ".git"
    if git.is_symlink() or not git.exists():
        return
    yield git
    if git.is_file():
        # A worktree's history is elsewhere. A command could have written this pointer, so it
        # counts only if a file that no command can reach points back.
        own = (root / git.read_text().removeprefix("gitdir:").strip()).resolve()
        back = own / "gitdir"
        is_worktree = own.parent.name == "worktrees" and root not in own.parents and back.is_file()
        if is_worktree and (own / back.read_text().strip()).resolve() == git:
            yield own.parent.parent


def _secrets(project: Project, env_files: bool) -> list[Path]:
    found = {path for path in project.private if path.exists()}
    for folder, subfolders, files in os.walk(project.root) if env_files else ():
        for name in (*subfolders, *files):
            if is_env_file(name) or name == ".steadrun":
                real = Path(os.path.realpath(Path(folder, name)))
                if project.root in real.parents and real.exists():
                    found.add(real)
        skipped = (".git", "node_modules", "site-packages")
        subfolders[:] = [name for name in subfolders if name not in skipped]
    return sorted(path for path in found if found.isdisjoint(path.parents))
