"""The caller's surroundings, which its tools expect to find in the actor."""

import os
import sys
from dataclasses import dataclass, field

RAY_VARIABLES = "RAY_"


@dataclass(frozen=True)
class Workspace:
    """Runs share an actor only if their workspaces are equal."""

    cwd: str
    import_path: tuple[str, ...]
    environment: dict[str, str] = field(compare=False, repr=False)

    @classmethod
    def here(cls, cwd: str) -> "Workspace":
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith(RAY_VARIABLES)
        }
        return cls(cwd, tuple(dict.fromkeys(map(os.path.abspath, sys.path))), environment)

    def enter(self) -> None:
        os.chdir(self.cwd)
        sys.path[:] = dict.fromkeys([*self.import_path, *sys.path])
        current = dict(os.environ)
        for name in current.keys() - self.environment.keys():
            if not name.startswith(RAY_VARIABLES):
                del os.environ[name]
        os.environ.update(self.environment.items() - current.items())
