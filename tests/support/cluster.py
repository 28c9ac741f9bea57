"""A real Ray cluster of several nodes on loopback, held by a process of its own."""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from steadrun.scheduler.embedded_ray import SWITCHES
from steadrun.scheduler.keeper import end_session

HOLDER = """
import sys
from ray.cluster_utils import Cluster
health = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500,
          "health_check_timeout_ms": 5000, "health_check_failure_threshold": 3}
head = {"include_dashboard": False, "include_log_monitor": False, "no_monitor": True}
cluster = Cluster(initialize_head=True, head_node_args={**head, "_system_config": health})
workers = [cluster.add_node() for _ in range(int(sys.argv[1]) - 1)]
raylets = [node.all_processes["raylet"][0].process.pid for node in workers]
print("ready", cluster.address, *raylets, flush=True)
for _ in sys.stdin:
    print("added", cluster.add_node(wait=False).all_processes["raylet"][0].process.pid, flush=True)
"""


class Cluster:
    def __init__(self, holder, environment):
        self._holder, self.environment = holder, environment
        _, self.address, *pids = next(
            line for line in holder.stdout if line.startswith("ready")
        ).split()
        self.worker_nodes = [psutil.Process(int(pid)) for pid in pids]

    @property
    def session(self):
        """Every process of the cluster is in it, and no other."""
        return self._holder.pid

    def add_node(self):
        print(file=self._holder.stdin, flush=True)
        added = next(line for line in self._holder.stdout if line.startswith("added"))
        self.worker_nodes.append(psutil.Process(int(added.split()[1])))

    def actors(self, title):
        found = []
        for process in psutil.Process(self._holder.pid).children(recursive=True):
            with suppress(psutil.Error):
                found += [process] if title in " ".join(process.cmdline()) else []
        return found

    def kill_node(self, node):
        for process in [*node.children(recursive=True), node]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


@contextmanager
def ray_cluster(nodes):
    """Ray's outbound defaults are off, as for the embedded one. Join it with `environment`."""
    home = tempfile.mkdtemp(prefix="ray-", dir="/tmp")
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    switches = {**SWITCHES, "RAY_AUTH_TOKEN": secrets.token_hex(32), "RAY_TMPDIR": home}
    with subprocess.Popen(
        [sys.executable, "-c", HOLDER, str(nodes)],
        env={**os.environ, **switches, "HOME": home},
        cwd=home,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as holder:
        try:
            yield Cluster(holder, switches)
        finally:
            end_session(holder.pid)
            shutil.rmtree(home, ignore_errors=True)
