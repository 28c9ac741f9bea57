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

Access = Literal["read", "files", "all"]
"""What a command may change: nothing, the project's files, or those and its git history."""

_ISOLATION = ("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL")
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
_ETC = ("alternatives", "ld.so.cache", "passwd", "group", "hosts", "localtime", "os-release")
_TOOLCHAIN = ("bin", "lib", "lib64", "libexec", "include", "pyvenv.cfg", "versions", "version")
"""The parts of an installation that hold programs. Beside them, ~/.cargo has credentials."""
_SCRATCH_BYTES = 1 << 30

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sandbox:
    program: str
    options: tuple[str, ...]


class NoSandbox(Exception):
    """The message says why, and what to do."""


def find_sandbox() -> Sandbox:
    if (program := host_program("bwrap", Path.cwd())) is None:
        raise NoSandbox("bubblewrap is not installed (apt install bubblewrap)")
    if isinstance(found := _tried(program), str):
        raise NoSandbox(found)
    return found


@cache
def _tried(program: str) -> Sandbox | str:
    # Releases before 0.7, such as Ubuntu 22.04's, and any that is setuid, refuse `--size`.
    for size in (["--size", str(_SCRATCH_BYTES)], []):
        options = [*_ISOLATION, "--proc", "/proc", "--dev", "/dev", *size, "--tmpfs", "/tmp"]
        for path in (*_SYSTEM, *(f"/etc/{name}" for name in _ETC)):
            options += ["--ro-bind-try", path, path]
        trial = [program, *options, "/bin/sh", "-c", ":"]
        done = subprocess.run(trial, capture_output=True, stdin=subprocess.DEVNULL)
        if done.returncode == 0:
            return Sandbox(program, tuple(options))
    said = " ".join(done.stderr.decode(errors="replace").split())
    problem = (
        f"bubblewrap cannot start here ({said}). It needs user namespaces, which containers and "
        "Ubuntu 24.04's AppArmor forbid by default"
    )
    log.warning("terminal commands have no sandbox: %s", problem)
    return problem


def confinement(
    project: Project, cwd: Path, access: Access, variables: Mapping[str, str], hide_env: bool
) -> list[str]:
    """Return the options for one command. A later mount covers an earlier one."""
    root, options = project.root, list[str]()

    def mount(path: Path, writable: bool = False) -> None:
        options.extend(["--bind" if writable else "--ro-bind", str(path), str(path)])

    for path in _toolchains(variables, root):
        mount(path)
    mount(root, access != "read")
    for path in _git_folders(root):
        mount(path, access == "all")
    for path in _secrets(project, hide_env):
        hiding = ["--tmpfs"] if path.is_dir() else ["--dev-bind", "/dev/null"]
        options += [*hiding, str(path)]
    return [*options, "--remount-ro", "/", "--chdir", str(cwd), "--"]


def _toolchains(variables: Mapping[str, str], root: Path) -> list[Path]:
    folders = [Path(folder) for folder in variables["PATH"].split(":") if folder]
    # A virtual environment's interpreter is a link into another installation.
    for link in [folder / "python" for folder in folders]:
        for _ in range(4):
            if os.path.islink(link) and os.path.exists(link):
                link = Path(os.path.normpath(link.parent / link.readlink()))
                folders += [link.parent] if link.parent.name == "bin" else []
    found = {Path(variables[n]) for n in ("RUSTUP_HOME", "GOROOT", "JAVA_HOME") if n in variables}
    for folder in folders:
        found.add(folder)
        if folder.name in ("bin", "shims"):
            found.update(folder.parent / part for part in _TOOLCHAIN)
    covered, home = [root, *map(Path, _SYSTEM)], Path.home()
    chosen: list[Path] = []
    for path in sorted(found):
        too_wide = home.is_relative_to(path) or root.is_relative_to(path)
        if os.path.exists(path) and not too_wide and not any(map(path.is_relative_to, covered)):
            chosen.append(path)
            covered.append(path)
    return chosen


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
