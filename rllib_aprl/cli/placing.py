"""What any command may be given besides its own arguments: S3 addresses, and a cluster."""

import inspect
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, TextIO

import typer

Command = Callable[..., None]

# The parameters that may name something on S3.
_READ = (
    "config",
    "folder",
    "opponent",
    "opponents",
    "player",
    "target",
    "targets",
    "victim",
    "victims",
)
_WRITTEN = ("out", "trajectories")

_ADDRESS = inspect.Parameter(
    "address",
    inspect.Parameter.KEYWORD_ONLY,
    default=None,
    annotation=Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT",
            help="Of a Ray cluster to work on; or auto, or local. Default: this node's, if "
            "`ray up` made it.",
        ),
    ],
)
_DASHBOARD = inspect.Parameter(
    "dashboard",
    inspect.Parameter.KEYWORD_ONLY,
    default=False,
    annotation=Annotated[
        bool, typer.Option("--dashboard", help="Start Ray's dashboard, on loopback.")
    ],
)


def on_any_cluster(command: Command, trains: bool = False) -> Command:
    """Adds --address; and --dashboard for one that `trains`, since only that starts Ray here."""

    @wraps(command)
    def placed(address: str | None = None, dashboard: bool = False, **arguments: Any) -> None:
        from rllib_aprl.training.distributed.reaching import working_at

        with working_at(address, dashboard):
            command(**arguments)

    signature, added = inspect.signature(command), [_ADDRESS, _DASHBOARD][: 1 + trains]
    parameters = [*signature.parameters.values(), *added]
    placed.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    placed.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return placed


def with_s3(command: Command) -> Command:
    """The command is given the local mirror of each address, and what it prints is turned back."""

    @wraps(command)
    def mirrored(**arguments: Any) -> None:
        if "s3:/" not in str(arguments).lower():
            return command(**arguments)
        from rllib_aprl.runs.s3 import session

        with session.mirroring(), showing_addresses():
            for name in (name for name in _WRITTEN if arguments.get(name)):
                arguments[name] = session.writable(arguments[name], arguments.get("resume", False))
            for name in (name for name in _READ if arguments.get(name)):
                arguments[name] = _readable(arguments[name])
            return command(**arguments)

    return mirrored


@contextmanager
def showing_addresses() -> Iterator[None]:
    out: Any = _Translating(sys.stdout)
    err: Any = _Translating(sys.stderr)
    with redirect_stdout(out), redirect_stderr(err):
        yield


def _readable(given: Any) -> Any:
    from rllib_aprl.runs.s3.address import is_on_s3
    from rllib_aprl.runs.s3.session import readable

    if isinstance(given, list):
        return [_readable(each) for each in given]
    if not is_on_s3(given):
        return given
    return readable(given) if isinstance(given, Path) else str(readable(given))


class _Translating:
    def __init__(self, stream: TextIO) -> None:
        from rllib_aprl.runs.s3.address import SCHEME, mirror_root

        self._stream, self._scheme = stream, SCHEME
        root = f"{mirror_root()}/"
        self._spellings = root, json.dumps(root)[1:-1]

    def write(self, text: str) -> int:
        for spelling in self._spellings:
            text = text.replace(spelling, self._scheme)
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
