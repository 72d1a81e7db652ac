"""Every place where one of Ray's internals is replaced, because no setting does the same.

Check each of them when Ray is upgraded.
"""

import inspect
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import ray
from ray._private import node, ray_constants, services, utils, worker

from rllib_aprl.machine import launcher_file


def single_node() -> AbstractContextManager[object]:
    """Binds all to 127.0.0.1. Ray reads the variable for this only as it is imported."""
    return mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False)


@contextmanager
def dashboard_server(wanted: bool) -> Iterator[None]:
    """Its process asks three clouds' metadata addresses where it is running, and no setting stops
    that, not even turning the dashboard off. So it is either never started, or started in a home
    that holds an empty cluster file, which answers its question.
    """
    start = node.Node.start_api_server
    with tempfile.TemporaryDirectory() as home:
        (Path(home) / launcher_file().name).write_text("{}\n")
        # Packages installed with `pip --user` are found through the real home.
        environment = {"PYTHONUSERBASE": str(Path.home() / ".local")} | dict(os.environ)

        def start_in_home(*arguments: Any, **options: Any) -> None:
            if wanted:
                with environment_with(environment | {"HOME": home}):
                    start(*arguments, **options)

        with mock.patch.object(node.Node, "start_api_server", start_in_home):
            yield


@contextmanager
def own_signals() -> Iterator[None]:
    """On SIGTERM, either of Ray's handlers would exit at once, with nothing saved."""
    with (
        mock.patch.object(utils, "set_sigterm_handler"),
        mock.patch.object(ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
    ):
        yield


def own_process_group() -> AbstractContextManager[object]:
    """A closing terminal, or `timeout`, signals our whole group, and saving needs Ray alive.

    Its processes share one group, which is what its reaper kills where it has one.
    """
    start = services.ConsolePopen
    started: list[int] = []

    def start_in_group(*arguments: Any, **options: Any) -> Any:
        process = start(*arguments, **options, process_group=started[0] if started else 0)
        started.append(process.pid)
        return process

    return mock.patch.object(
        services, "ConsolePopen", start_in_group if os.name == "posix" else start
    )


def notices_sent_to(log: Callable[[dict[str, Any], bool], None]) -> AbstractContextManager[object]:
    """Ray would print them, and all that its workers print, on standard output."""
    return mock.patch.object(worker, "print_to_stdstream", log)


def quick_connectors() -> AbstractContextManager[object]:
    """A new RLlib connector wants its caller's frame, and has the source of every frame looked
    up, which is a second of each start."""
    from ray.rllib.connectors import connector_v2  # a driver of trials does without RLlib

    stand_in = SimpleNamespace(stack=_two_frames, getargvalues=inspect.getargvalues)
    return mock.patch.object(connector_v2, "inspect", stand_in)


@contextmanager
def ray_only_for(runners: int) -> Iterator[None]:
    """For making or restoring an algorithm. Even with no remote runners, RLlib would start Ray to
    store their config and weights, and would look for this machine's address."""
    with ExitStack() as stack:
        if not (runners or ray.is_initialized()):
            stack.enter_context(single_node())
            stack.enter_context(mock.patch.object(ray, "put", lambda value: value))
        yield


def add_absent_runners(group: Any, count: int) -> None:
    """RLlib takes a new runner for healthy, and would wait on every call until it has a core."""
    group.add_workers(count)
    for runner in group.healthy_worker_ids():
        group._worker_manager.set_actor_state(runner, healthy=False)


def no_docker_warnings() -> AbstractContextManager[object]:
    """Checking a cluster file warns of mounting single files, which matters only under Docker."""
    from ray.autoscaler._private import docker

    return mock.patch.object(docker, "cli_logger")


def no_launcher_chatter() -> AbstractContextManager[object]:
    """Outside its own command, the launcher prints every verbose line, to standard output."""
    from ray.autoscaler._private.cli_logger import cli_logger

    return mock.patch.object(cli_logger, "verbose")


def environment_with(variables: dict[str, str]) -> AbstractContextManager[object]:
    """For the settings that Ray takes only from there."""
    return mock.patch.dict(os.environ, variables)


def _two_frames() -> list[SimpleNamespace]:
    return [SimpleNamespace(frame=sys._getframe(1)), SimpleNamespace(frame=sys._getframe(2))]
