"""Refuses work that needs more cores than there can be. Ray would wait for them for ever."""

import yaml

from rllib_aprl import executors, machine
from rllib_aprl.errors import InputError


def check_fits(together: int, apart: int, who: str) -> None:
    """`who` needs so many cores on one node, and so many more anywhere."""
    name, nodes = executors.current().name, executors.current().nodes()
    if not sum(nodes):
        raise InputError(f"No node of {name} offers a core. Add a worker to it.")
    if together > max(nodes):
        where = name if len(nodes) == 1 else f"the largest node of {name}"
        raise InputError(
            f"{who} needs {together} cores together, and {where} has {max(nodes)}. "
            "Lower resources.cores."
        )
    if together + apart > sum(nodes):
        raise InputError(
            f"{who} needs {together + apart} cores, {apart} of them for runners, and {name} has "
            f"{sum(nodes)}. Lower resources.runners."
        )


def launched_nodes() -> list[int]:
    """The cores of each node that the autoscaler may run, if `ray up` made this cluster.

    On bare metal they are not known beforehand, and are taken to be like this one.
    """
    alike = {"CPU": machine.available_cores()}
    try:
        cluster = yaml.safe_load(machine.launcher_file().read_bytes())
        kinds, head = cluster["available_node_types"], cluster["head_node_type"]
        cores = {
            name: int((alike | kind.get("resources", {}))["CPU"]) for name, kind in kinds.items()
        }
        workers = [
            cores[name] for name, kind in kinds.items() for _ in range(kind.get("max_workers", 0))
        ]
        return [cores[head], *sorted(workers, reverse=True)[: cluster.get("max_workers")]]
    except (OSError, yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError):
        return []
