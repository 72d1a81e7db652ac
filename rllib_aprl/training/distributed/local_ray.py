"""Starts Ray on this machine so that it talks to loopback alone."""

import os
import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import ray
from ray._private import ray_constants, worker
from ray.job_config import JobConfig

from rllib_aprl.training.distributed import ray_logging, ray_patches

_LEAST_OBJECT_STORE_BYTES = 256 << 20
# Ray takes 30% of the memory unless told, and its store slowly touches all that it has.
_OBJECT_STORE_BYTES_PER_STEP = 16 << 10
# Given one, Ray writes no token to ~/.ray. It keeps the first that it reads for the whole process.
_PROCESS_TOKEN = secrets.token_hex(32)


class OwnImports(JobConfig):
    """Ray has workers import first from the working directory, which may be someone else's run.

    With this they do so only if this process imports from there too.
    """

    def _serialize(self) -> bytes:
        own = {Path(entry).resolve() for entry in sys.path}
        offered: list[str] = self._py_driver_sys_path
        offered[:] = [entry for entry in offered if Path(entry).resolve() in own]
        return super()._serialize()


@contextmanager
def local_ray(cores: int, batch: int = 0, dashboard: bool = False) -> Iterator[str | None]:
    """`batch` is the most steps that runners may have sent at once. Gives the dashboard's address.

    A Ray that the caller has started is used as it is, and left running.
    """
    if ray.is_initialized():
        yield None
        return
    with loopback_only(dashboard), ray_patches.own_signals(), ExitStack() as stack:
        stack.enter_context(ray_logging.notices_logged())
        stack.callback(ray.shutdown)
        with ray_patches.own_process_group():
            context = ray.init(
                address="local",
                num_cpus=cores,
                num_gpus=0,
                include_dashboard=dashboard,
                dashboard_host="127.0.0.1",
                object_store_memory=max(
                    _LEAST_OBJECT_STORE_BYTES, batch * _OBJECT_STORE_BYTES_PER_STEP * bool(cores)
                ),
                log_to_driver=True,
                job_config=OwnImports(),
            )
        if os.name == "posix":
            stack.enter_context(_agents_die_with_us())
        yield context.dashboard_url if dashboard else None


@contextmanager
def loopback_only(dashboard: bool = False) -> Iterator[None]:
    """For any Ray node that is started within this."""
    environment = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this binds all to 127.0.0.1
        "RAY_worker_niceness": "0",  # by default, any other busy process starves the runners
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or _PROCESS_TOKEN,
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with (
        ray_patches.environment_with(environment),
        ray_patches.single_node(),
        ray_patches.dashboard_server(dashboard),
    ):
        yield


@contextmanager
def _agents_die_with_us() -> Iterator[None]:
    """After a `kill -9` the rest of Ray dies at once, but the raylet's agents last for minutes.

    So a shell waits for a line from this process, and kills them if the pipe closes without one.
    """
    (raylet,) = worker.global_worker.node.all_processes[ray_constants.PROCESS_TYPE_RAYLET]
    children = psutil.Process(raylet.process.pid).children()
    agents = [str(child.pid) for child in children if _is_agent(child)]
    script = 'read -r _ || kill -9 "$@" 2>/dev/null'
    watchdog = subprocess.Popen(
        ["/bin/sh", "-c", script, "sh", *agents], stdin=subprocess.PIPE, start_new_session=True
    )
    try:
        yield
    finally:
        watchdog.communicate(b"\n")


def _is_agent(process: psutil.Process) -> bool:
    """Workers are left out: they come and go, and their ids may be used again."""
    with suppress(psutil.Error):
        title = " ".join(process.cmdline()[:3])
        return title.rstrip().endswith(("Agent", "agent.py", "agent/main.py"))
    return False
