"""Liveness beside SQLite: an owner lives while it holds a lock on its file.

The kernel drops the lock when the process dies, and never before, however slow its tools are.
"""

import fcntl
import os
import secrets
import weakref
from pathlib import Path

SUFFIX = ".lock"


class FileLease:
    def __init__(self, folder: Path) -> None:
        self.owner = f"{os.getpid()}-{secrets.token_hex(4)}"
        self._path = folder / (self.owner + SUFFIX)
        folder.mkdir(exist_ok=True)
        for stale in folder.glob(f"*{SUFFIX}"):
            if not is_locked(folder, stale.stem):
                stale.unlink(missing_ok=True)
        # Locked before it has its name, so that no sweep takes it for a dead owner's.
        unnamed = folder / self.owner
        self._file = unnamed.open("wb")
        fcntl.flock(self._file, fcntl.LOCK_EX)
        unnamed.rename(self._path)
        _held.add(self)

    def held_since(self, moment: float) -> bool:
        return not self._file.closed

    def release(self) -> None:
        self._path.unlink(missing_ok=True)
        self._file.close()


def is_locked(folder: Path, owner: str) -> bool:
    try:
        with (folder / (owner + SUFFIX)).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


_held: weakref.WeakSet[FileLease] = weakref.WeakSet()


def _close_inherited() -> None:
    """A process that a tool forked would otherwise keep its dead parent alive."""
    for lease in _held:
        lease._file.close()


os.register_at_fork(after_in_child=_close_inherited)
