"""The process that holds embedded Ray, and takes all of it down when its parent or a part goes.

It leads a session of its own, so Ctrl-C never reaches Ray, and every Ray process can be found.
"""

import ctypes
import os
import select
import shutil
import sys
import threading
import time
from contextlib import suppress

import psutil

from steadrun.machine import cores

PR_SET_CHILD_SUBREAPER = 36
PARENT_POLL_SECONDS = 0.2
OBJECT_STORE_BYTES = 500_000_000

_ending = threading.Lock()
"""Never released: one thread's exit must not cut the other's clearing-up short."""


def end_session(leader: int) -> None:
    """Kill every process of the keeper's session but the caller, and wait until they are dead."""
    while members := [process for process in psutil.process_iter() if _lives_in(process, leader)]:
        for process in members:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def _lives_in(process: psutil.Process, leader: int) -> bool:
    try:
        ours = process.pid != os.getpid() and os.getsid(process.pid) == leader
        return ours and process.status() != psutil.STATUS_ZOMBIE
    except (OSError, psutil.Error):
        return False


def _outlive(parent: int, folder: str) -> None:
    # A fork of the parent may hold the pipe open, hence the second sign.
    while not select.select([0], [], [], PARENT_POLL_SECONDS)[0] and os.getppid() == parent:
        pass
    _ending.acquire()
    end_session(os.getpid())
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


def main(parent: int, folder: str, address_pipe: int) -> None:
    os.set_inheritable(address_pipe, False)
    if sys.platform == "linux":
        # Adopt Ray's orphans: in a container, nothing else may ever reap them.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    threading.Thread(target=_outlive, args=(parent, folder), daemon=True).start()
    from ray.cluster_utils import Cluster

    node = {
        "num_cpus": cores(),
        "object_store_memory": OBJECT_STORE_BYTES,
        "include_dashboard": False,
        "include_log_monitor": False,
        "no_monitor": True,
    }
    cluster = Cluster(initialize_head=True, head_node_args=node)
    with open(address_pipe, "w") as pipe:
        pipe.write(cluster.address)
    assert cluster.head_node is not None
    running = cluster.head_node.all_processes
    vital = [running[name][0].process for name in ("gcs_server", "raylet")]
    while all(process.poll() is None for process in vital):
        time.sleep(PARENT_POLL_SECONDS)
    # What is left of Ray would go on answering for half a minute, and do nothing.
    _ending.acquire()
    end_session(os.getpid())
    os._exit(1)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
