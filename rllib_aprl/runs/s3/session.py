"""Gives a command local paths for its addresses, and uploads what it writes in them."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING

from rllib_aprl.errors import AprlError, InputError, RunError
from rllib_aprl.runs.copying import CHECKPOINTS, is_checkpoint
from rllib_aprl.runs.s3.address import S3Address, addresses_for_paths, is_on_s3

if TYPE_CHECKING:
    from rllib_aprl.runs.s3.mirror import Mirror

SECONDS_BETWEEN_UPLOADS = 10.0
LAST_RETRIES = (2.0, 8.0, 30.0)  # seconds before each

_IDLE_RATIO = 4  # growing logs are sent whole, so a large sweep's take a while
_WITHIN_A_RUN = (CHECKPOINTS, "policy")

_logger = logging.getLogger(__name__)


def is_not_checkpoint(name: str) -> bool:
    return not is_checkpoint(name)


class _Session:
    def __init__(self) -> None:
        self.mirrors: dict[S3Address, Mirror] = {}
        self.outputs: set[S3Address] = set()
        self._over = threading.Event()
        self._uploader = threading.Thread(target=self._keep_uploading, daemon=True)

    def open(self, address: S3Address, wanted: Callable[[str], bool], is_output: bool) -> bool:
        """Returns whether anything is there."""
        from rllib_aprl.runs.s3.mirror import Mirror  # boto3 is slow to load

        mirror = self.mirrors.get(address) or Mirror(address)
        if is_output:
            mirror.store.check_writable()
            self.outputs.add(address)
        found = mirror.pull(wanted)
        if not self.mirrors:
            self._uploader.start()
        self.mirrors[address] = mirror
        return found

    def close(self) -> None:
        self._over.set()
        for mirror in self.mirrors.values():
            self._upload_the_rest(mirror)

    def _keep_uploading(self) -> None:
        pause, failing = SECONDS_BETWEEN_UPLOADS, False
        while not self._over.wait(pause):
            began = time.monotonic()
            try:
                for address in list(self.outputs & self.mirrors.keys()):
                    self.mirrors[address].push()
            except (AprlError, OSError) as error:
                if not failing:
                    _logger.warning("%s The work goes on, and the upload is tried again.", error)
                failing = True
            else:
                failing = False
            pause = max(SECONDS_BETWEEN_UPLOADS, _IDLE_RATIO * (time.monotonic() - began))

    def _upload_the_rest(self, mirror: "Mirror") -> None:
        kept = f"The results are whole in {mirror.path}"
        for pause in (*LAST_RETRIES, None):
            try:
                return mirror.push()
            except AprlError as error:
                if isinstance(error, InputError) and mirror.address not in self.outputs:
                    return _logger.warning("%s %s", error, kept)
                if isinstance(error, InputError) or pause is None:
                    raise RunError(
                        f"{error} {kept}, and the next command that names {mirror.address} will "
                        "upload them."
                    ) from error
                _logger.warning("%s Trying again in %g s.", error, pause)
                time.sleep(pause)
        return None


_current: ContextVar[_Session | None] = ContextVar("S3 session", default=None)


@contextmanager
def mirroring() -> Iterator[None]:
    """What is written within to the paths that `readable` and `writable` give is uploaded."""
    if _current.get() is not None:
        yield
        return
    token = _current.set(session := _Session())
    try:
        yield
    except AprlError as error:
        error.args = (addresses_for_paths(str(error)),)
        raise
    finally:
        _current.reset(token)
        session.close()


def readable(name: str | Path, wanted: Callable[[str], bool] = is_not_checkpoint) -> Path:
    """`name` itself, unless it is an address."""
    if not is_on_s3(name):
        return Path(name)
    address = S3Address.parse(name)
    with mirroring():
        session = _current.get()
        assert session is not None
        if address not in session.mirrors:
            parts = address.key.split("/")
            if inner := [i for i, part in enumerate(parts) if i and part in _WITHIN_A_RUN]:
                run = S3Address(address.bucket, "/".join(parts[: inner[-1]]))
                session.open(run, wanted, is_output=False)
            if not session.open(address, wanted, is_output=False):
                raise InputError(f"There is nothing at {address}. Check the address.")
    return address.mirror


def writable(name: str | Path, resume: bool = False) -> Path:
    """`name` itself, unless it is an address. That has to be within `mirroring`."""
    if not is_on_s3(name):
        return Path(name)
    address, session = S3Address.parse(name), _current.get()
    assert session is not None
    session.open(address, lambda each: resume or is_not_checkpoint(each), is_output=True)
    return address.mirror
