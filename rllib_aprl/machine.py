"""Facts about the machine and the installation."""

import os
import platform
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import metadata
from pathlib import Path

# By default torch's idle threads spin so long that on a busy machine an update takes seconds.
THREAD_SETTINGS = {"GOMP_SPINCOUNT": "10000"}

_LIBRARIES = ("rllib_aprl", "ray", "torch", "mujoco", "gymnasium", "numpy")

_reserved: ContextVar[int | None] = ContextVar("reserved cores", default=None)


def available_cores() -> int:
    if (reserved := _reserved.get()) is not None:
        return reserved
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def limited_to(cores: int) -> Iterator[None]:
    """For work that shares a machine, and has reserved so many of its cores."""
    token = _reserved.set(cores)
    try:
        yield
    finally:
        _reserved.reset(token)


def launcher_file() -> Path:
    """`ray up` leaves the cluster's description here on its head."""
    return Path.home() / "ray_bootstrap_config.yaml"


def is_cluster_head() -> bool:
    """People also leave an empty launcher file, to keep Ray from asking where it runs."""
    return launcher_file().is_file() and b"cluster_name" in launcher_file().read_bytes()


def versions() -> dict[str, str]:
    return dict(_versions())


@cache
def _versions() -> dict[str, str]:
    return {
        "python": platform.python_version(),
        "platform": platform.platform(),
        **{library: metadata.version(library) for library in _LIBRARIES},
    }


def same_libraries(recorded: object) -> bool:
    """Whether what `versions` once gave names the libraries that are installed now."""
    return isinstance(recorded, dict) and all(recorded.get(n) == versions()[n] for n in _LIBRARIES)


def source_commit() -> str | None:
    """The commit of this package, if it runs from its own git checkout."""
    root = Path(__file__).resolve().parent.parent
    if not (root / ".git").exists():
        return None
    describe = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=40"]
    try:
        return subprocess.run(describe, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None
