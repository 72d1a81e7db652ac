"""Ray's dashboard for local work, on loopback."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

from ray._private import node

from rllib_aprl.machine import launcher_file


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
                with mock.patch.dict(os.environ, environment | {"HOME": home}):
                    start(*arguments, **options)

        with mock.patch.object(node.Node, "start_api_server", start_in_home):
            yield
