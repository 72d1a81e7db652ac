"""Which cluster a command should join, if any. It is decided without loading Ray."""

import importlib.util
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from rllib_aprl import executors
from rllib_aprl.errors import InputError
from rllib_aprl.machine import is_cluster_head

LOCAL, AUTO = "local", "auto"

_DASHBOARD_PACKAGES = "aiohttp_cors", "opencensus", "prometheus_client"
_HOST_AND_PORT = re.compile(r"\[?([^/\s\]]+)\]?:(\d{1,5})")


def cluster_address(given: str | None) -> str | None:
    """None for this machine alone. A Ray that merely runs here is not joined unasked."""
    address = (given or os.environ.get("RAY_ADDRESS") or "").strip()
    if not address:
        return AUTO if is_cluster_head() else None
    if address.lower() in (LOCAL, AUTO):
        return None if address.lower() == LOCAL else AUTO
    if not (parts := _HOST_AND_PORT.fullmatch(address)) or int(parts[2]) >= 1 << 16:
        raise InputError(
            f"'{address}' ({'--address' if given else 'RAY_ADDRESS'}) is not a cluster's address. "
            "Give HOST:PORT, as in 10.0.0.5:6379, or auto, or local. The command must run on one "
            "of the cluster's nodes, so ray:// and http:// addresses do not serve."
        )
    return address


@contextmanager
def working_at(address: str | None, dashboard: bool = False) -> Iterator[None]:
    """Makes the cluster that `address` names, or else this machine, the executor within."""
    with ExitStack() as stack:
        if (cluster := cluster_address(address)) is not None:
            from rllib_aprl.training.distributed.cluster import Cluster

            stack.enter_context(executors.using(Cluster(cluster, stack, dashboard)))
        else:
            if dashboard and not all(map(importlib.util.find_spec, _DASHBOARD_PACKAGES)):
                raise InputError(
                    "--dashboard needs more packages: pip install 'rllib_aprl[dashboard]'"
                )
            stack.enter_context(executors.using(executors.Executor(dashboard)))
        yield
