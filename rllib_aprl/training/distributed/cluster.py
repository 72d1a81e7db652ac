"""A Ray cluster that this machine belongs to, as the place where a command's work is done."""

import atexit
import itertools
import logging
import os
import socket
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import ray

from rllib_aprl import executors, machine, scope
from rllib_aprl.errors import AprlError, InputError, RunError, counted
from rllib_aprl.executors import Executor, Job, OnTick, Result, Tick
from rllib_aprl.games.own.watchdog import LIMIT_VARIABLE
from rllib_aprl.runs.copying import FolderStore, copying_order
from rllib_aprl.training.distributed import ray_logging
from rllib_aprl.training.distributed.capacity import check_fits, launched_nodes
from rllib_aprl.training.distributed.growing import (
    NodeDeadline,
    present_nodes,
    refusals_told,
)
from rllib_aprl.training.distributed.local_ray import OwnImports, local_ray
from rllib_aprl.training.distributed.ray_patches import own_signals
from rllib_aprl.training.run.interrupts import exit_follows

_SECONDS_TO_ANSWER = 5
_RETRIES = 8  # of a job whose node is lost
_JOBS_AHEAD = 2  # for each core, so that the autoscaler sees that there is more to do

_logger = logging.getLogger(__name__)


class Cluster(Executor):
    """It is joined when first needed, so that bad input is refused before that."""

    is_cluster = True
    name = "the cluster"

    def __init__(self, address: str, stack: ExitStack, dashboard: bool = False) -> None:
        """The connection lasts as long as `stack`, or else as the command's own process."""
        super().__init__(dashboard)
        self._address = address
        self._stack = stack

    def join(self) -> None:
        if not ray.is_initialized():
            _check_reachable(self._address)
            joined = ExitStack()
            (atexit.register if exit_follows.is_set() else self._stack.callback)(joined.close)
            joined.enter_context(own_signals())
            joined.enter_context(ray_logging.notices_logged())
            joined.callback(ray.shutdown)
            limit = os.environ.get(LIMIT_VARIABLE)
            try:
                with ray_logging.logging_to(Path(os.devnull)):
                    context = ray.init(
                        self._address,
                        log_to_driver=True,
                        configure_logging=False,
                        runtime_env={"env_vars": {LIMIT_VARIABLE: limit}} if limit else None,
                        job_config=OwnImports(),
                    )
            except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
                raise InputError(
                    f"Cannot join the Ray cluster at {self._address}: {str(error).strip()} Run "
                    "this on one of its nodes, or give --address local."
                ) from error
            logs = Path(context.address_info["session_dir"], "logs")
            joined.enter_context(refusals_told(logs / "monitor.log"))
            now, most = present_nodes(), sum(self.nodes())
            _logger.info(
                "Using the cluster at %s, which has %s on %s%s.",
                ray.get_runtime_context().gcs_address,
                counted(sum(now), "core"),
                counted(len(now), "node"),
                f" and may grow to {most}" * (most > sum(now)),
            )
            if self.dashboard:
                url = context.dashboard_url
                _logger.info(f"Its dashboard is at http://{url}" if url else "It has no dashboard.")

    def nodes(self) -> tuple[int, ...]:
        self.join()
        return tuple(max(present_nodes(), launched_nodes(), key=sum))

    def announce(self, cores: int) -> None:
        """Joining has done that."""

    def run(
        self, jobs: Iterable[Job[Result]], on_tick: OnTick[Result]
    ) -> Iterator[tuple[Job[Result], Result]]:
        """Each job gets one core. Its progress is told only as it ends."""
        waiting = iter(jobs)
        if (first := next(waiting, None)) is None:
            return
        waiting = itertools.chain([first], waiting)
        check_fits(1, 0, "This work")
        most = _JOBS_AHEAD * sum(self.nodes())
        running: dict[ray.ObjectRef, Job[Result]] = {}
        deadline = NodeDeadline()
        try:
            while True:
                for job in itertools.islice(waiting, most - len(running)):
                    running[_do.remote(job.work)] = job
                if not running:
                    return
                while not (ready := ray.wait(list(running), timeout=1)[0]):
                    deadline.check([(1, 0)])
                job = running.pop(reference := ready[0])
                result, written, total = fetch(reference)
                for name in sorted(written, key=copying_order):
                    FolderStore(job.folder).write(name, written[name])
                on_tick(job, total, total)
                yield job, result
        finally:
            for reference in running if ray.is_initialized() else ():
                ray.cancel(reference, force=True)


@contextmanager
def ray_at_hand(cores: int, batch: int, log: Path) -> Iterator[None]:
    """The command's cluster, or else a Ray on this machine, if it is to offer any cores."""
    where = executors.current()
    with ExitStack() as stack:
        stack.enter_context(ray_logging.logging_to(log))
        dashboard = None
        with ray_logging.standard_error_to(log):
            if isinstance(where, Cluster):
                where.join()
            elif cores or where.dashboard:
                dashboard = stack.enter_context(local_ray(cores, batch, where.dashboard))
        if dashboard:  # only now, since the log is published with the results
            token = os.environ["RAY_AUTH_TOKEN"]
            _logger.info("Ray's dashboard is at http://%s. Its token: %s", dashboard, token)
        yield


def fetch(reference: ray.ObjectRef) -> Any:
    """As `ray.get`, with our own errors as they were raised."""
    try:
        return ray.get(reference)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, AprlError):
            raise error.cause from None
        raise
    except ray.exceptions.RayError as error:
        raise RunError(
            ray_logging.last_words() or f"The cluster lost a piece of work: {error}"
        ) from error


def _check_reachable(address: str) -> None:
    """Ray itself would keep trying for minutes."""
    host, _, port = address.rpartition(":")
    if host:  # `auto` has none
        try:
            socket.create_connection((host.strip("[]"), int(port)), _SECONDS_TO_ANSWER).close()
        except OSError as error:
            raise InputError(
                f"No Ray cluster answers at {address} ({error.strerror or error}). Check the "
                "address, or give --address local."
            ) from error


@ray.remote(num_cpus=1, max_retries=_RETRIES)
def _do(work: Callable[[Path, Tick], object]) -> tuple[object, dict[str, bytes], int]:
    """The result, the files, and how much there was to do."""
    last_total = deque([1], maxlen=1)
    with tempfile.TemporaryDirectory() as folder, machine.limited_to(1), scope.command():
        result = work(Path(folder), lambda _, total: last_total.append(total))
        names = FolderStore(Path(folder)).tags()
        return result, {name: Path(folder, name).read_bytes() for name in names}, last_total[0]
