"""The project that built-in tools work in, and the paths that they may touch."""

import os
from dataclasses import dataclass
from pathlib import Path

from steadrun.settings import load_settings
from steadrun.tools.context import ToolContext
from steadrun.tools.results import ToolError

PROTECTED_FOLDERS = (".git", "node_modules", ".steadrun")
TEMPLATES = (".example", ".sample", ".template")
MAX_PATH_CHARACTERS = 4000


def is_env_file(name: str) -> bool:
    name = name.casefold()
    return name == ".env" or (name.startswith(".env.") and not name.endswith(TEMPLATES))


def is_protected(name: str) -> bool:
    # In any letter case, since some file systems ignore it.
    return name.casefold() in PROTECTED_FOLDERS or is_env_file(name)


@dataclass(frozen=True)
class Project:
    root: Path
    private: frozenset[Path] = frozenset()
    """Where steadrun keeps its own data inside the project."""
    mounted: tuple[Path, ...] = ()
    """What commands may name outside it."""

    @classmethod
    def here(cls, context: ToolContext | None = None) -> "Project":
        root, settings = Path.cwd(), load_settings().anchored()
        location = (
            context._store.address.location
            if context and context._store
            else settings.store_location
        )
        store = (Path(location + end) for end in ("", "-wal", "-shm", "-owners"))
        return cls(root, frozenset(p for p in (settings.home, *store) if root in p.parents))

    def resolve(self, path: str, base: Path | None = None, reading: bool = False) -> Path:
        """Return where a path really leads, or refuse it. It need not exist."""
        if "\0" in path or len(path) > MAX_PATH_CHARACTERS:
            raise ToolError(f"{path[:60]!r} is not a valid path.")
        written = (base or self.root) / (os.path.expanduser(path))
        real = Path(os.path.realpath(written))
        if not any(map(real.is_relative_to, (self.root, *map(Path.resolve, self.mounted)))):
            raise ToolError(f"{path} is outside the project.", "permission-denied")
        # A link called .env is protected too, whatever its target is called.
        parts = (Path(os.path.relpath(one, self.root)).parts for one in (real, written))
        names = {name for some in parts for name in some} - ({"node_modules"} if reading else set())
        if any(map(is_protected, names)) or any(map(real.is_relative_to, self.private)):
            raise ToolError(
                f"{path} is protected: tools never touch .git, .env files or steadrun's data, "
                "and only code_read and code_outline look into node_modules.",
                "permission-denied",
            )
        return real

    def folder(self, path: str) -> Path:
        real = self.resolve(path)
        if not (real.is_dir() and real.is_relative_to(self.root)):
            raise ToolError(f"there is no directory {path}.", "not-found")
        return real

    def name_of(self, real: Path) -> str:
        return real.relative_to(self.root).as_posix()
