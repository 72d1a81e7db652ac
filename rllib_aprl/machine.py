"""Facts about the machine and the installation."""

import os
import platform
import subprocess
from importlib import metadata
from pathlib import Path

# By default torch's idle threads spin so long that on a busy machine an update takes seconds.
THREAD_SETTINGS = {"GOMP_SPINCOUNT": "10000"}

_LIBRARIES = ("rllib_aprl", "ray", "torch", "mujoco", "gymnasium", "numpy")


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def versions() -> dict[str, str]:
    return {
        "python": platform.python_version(),
        "platform": platform.platform(),
        **{library: metadata.version(library) for library in _LIBRARIES},
    }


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
