"""Embedded Ray: one for the process, quiet, on loopback, and gone with its last user."""

import logging
import os
import secrets
import shutil
import site
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from steadrun.errors import SetupError, explain
from steadrun.runtime.keeper import end_session

SWITCHES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Otherwise Ray finds its address by a route to a public server, and listens there.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_AUTH_MODE": "token",
    # Ray reads the token once per process, so a restarted Ray needs the same one.
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
}
KEEPER_PATIENCE_SECONDS = 2
LONGEST_TEMP_PATH = 16
"""Ray's sockets lie below its folder, and a socket's path has room for about 100 bytes."""


class EmbeddedRay:
    def __init__(self) -> None:
        temp = tempfile.gettempdir()
        self._folder = Path(
            tempfile.mkdtemp(
                prefix="steadrun-", dir=temp if len(temp) <= LONGEST_TEMP_PATH else "/tmp"
            )
        )
        # Ray asks the cloud's metadata service where it runs, unless HOME holds this file.
        (self._folder / "ray_bootstrap_config.yaml").write_text("{}")
        os.environ.update(SWITCHES)
        reader, writer = os.pipe()
        self._keeper = self._start_keeper(writer)
        os.close(writer)
        try:
            self._connect(reader)
        except BaseException as error:
            said = (self._folder / "keeper.log").read_text(errors="replace").splitlines()
            self._end_keeper()
            if isinstance(error, Exception):
                raise SetupError(
                    f"Ray did not start: {said[-1] if said else explain(error)}"
                ) from None
            raise

    def _start_keeper(self, address_pipe: int) -> subprocess.Popen[bytes]:
        environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith("RAY_")},
            **SWITCHES,
            "HOME": str(self._folder),
            "RAY_TMPDIR": str(self._folder),
            # With another HOME, Python would lose the packages of `pip install --user`.
            "PYTHONUSERBASE": site.getuserbase(),
        }
        arguments = map(str, (os.getpid(), self._folder, address_pipe))
        with (self._folder / "keeper.log").open("wb") as log:
            return subprocess.Popen(
                [sys.executable, "-m", "steadrun.runtime.keeper", *arguments],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=self._folder,
                env=environment,
                pass_fds=[address_pipe],
                start_new_session=True,
            )

    def _connect(self, address_pipe: int) -> None:
        with open(address_pipe) as pipe:
            import ray
            from ray._private import ray_constants, worker

            # The switch is read on import, and the user may have imported Ray before it was set.
            ray_constants.ENABLE_RAY_CLUSTER = False
            # Ray would print a notice on stdout for each actor that dies, which is routine here.
            worker._worker_logs_enabled = False
            address = pipe.read()
        if not address:
            raise SetupError("its first process ended")
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)

    def stop(self) -> None:
        import ray

        ray.shutdown()
        self._end_keeper()

    def _end_keeper(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._keeper.communicate(timeout=KEEPER_PATIENCE_SECONDS)
        end_session(self._keeper.pid)  # In case the keeper was killed before it could.
        self._keeper.wait()
        shutil.rmtree(self._folder, ignore_errors=True)


class SharedRay:
    """Counts the runtimes that use Ray. A Ray that the user started is used, and left running."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._embedded: EmbeddedRay | None = None
        self.providers: dict[str, object] = {}
        """Handles that keep provider actors alive."""

    def acquire(self) -> None:
        with self._lock:
            ray = sys.modules.get("ray")
            if not self._users and not (ray and ray.is_initialized()):
                self._embedded = EmbeddedRay()
            self._users += 1

    def release(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self.providers.clear()
                if self._embedded:
                    self._embedded.stop()
                    self._embedded = None


shared_ray = SharedRay()
