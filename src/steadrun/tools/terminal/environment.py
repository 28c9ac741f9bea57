"""The variables that a command gets. All others, keys among them, are left out."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

INHERITED = ("LANG", "LC_ALL", "LC_CTYPE", "TZ", "PYENV_VERSION", "GOROOT", "JAVA_HOME")
FOR_THE_NETWORK = (
    *(f"{name}_proxy" for name in ("http", "https", "no")),
    *(f"{name}_PROXY" for name in ("HTTP", "HTTPS", "NO")),
)
UNATTENDED = {
    "CI": "1",
    "TERM": "dumb",
    "NO_COLOR": "1",
    "COLUMNS": "200",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",
    "PYTHONUNBUFFERED": "1",
    # Bytecode is dated to the second, and would hide an edit made within the same one.
    "PYTHONDONTWRITEBYTECODE": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "npm_config_update_notifier": "false",
    # A bare repository is ordinary files, so a model could write one whose config runs a program.
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "safe.bareRepository",
    "GIT_CONFIG_VALUE_0": "explicit",
}


def environment(root: Path, project_programs: bool) -> dict[str, str]:
    """`project_programs` lets those that are installed in the project come first."""
    own = [root / name for name in (".venv/bin", "venv/bin", "node_modules/.bin")]
    folders = [*own, *map(Path, os.get_exec_path()), Path(sys.executable).parent]
    path = (
        str(folder)
        for folder in folders
        if folder.is_absolute() and os.path.isdir(folder)
        if project_programs or not (folder.is_relative_to(root) or root in folder.resolve().parents)
    )
    variables = {name: os.environ[name] for name in INHERITED if name in os.environ}
    rustup = os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup"))
    if os.path.isdir(rustup):
        variables["RUSTUP_HOME"] = rustup
    return {"LANG": "C.UTF-8", **variables, **UNATTENDED, "PATH": ":".join(dict.fromkeys(path))}


def host_program(name: str, root: Path) -> str | None:
    """Find a program to run outside the sandbox: never one that a command could have planted."""
    return shutil.which(name, path=environment(root, project_programs=False)["PATH"])


def git_identity(root: Path) -> dict[str, str]:
    """Who commits. The rest of the user's git configuration may hold credentials, and stays out."""
    identity: dict[str, str] = {}
    if not (git := host_program("git", root)):
        return identity
    for key in ("name", "email"):
        with suppress(OSError, subprocess.SubprocessError):
            ask = [git, "config", f"user.{key}"]
            value = subprocess.check_output(ask, cwd=root, text=True, timeout=5).strip()
            identity |= {f"GIT_{role}_{key.upper()}": value for role in ("AUTHOR", "COMMITTER")}
    return identity
