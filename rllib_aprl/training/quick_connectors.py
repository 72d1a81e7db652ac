"""Spares RLlib's connectors a slow look at the stack, which is a second of each start."""

import inspect
import sys
from contextlib import AbstractContextManager
from types import SimpleNamespace
from unittest import mock

from ray.rllib.connectors import connector_v2


def quick_connectors() -> AbstractContextManager[object]:
    """A new connector wants its caller's frame, and has the source of every frame looked up."""
    stand_in = SimpleNamespace(stack=_two_frames, getargvalues=inspect.getargvalues)
    return mock.patch.object(connector_v2, "inspect", stand_in)


def _two_frames() -> list[SimpleNamespace]:
    return [SimpleNamespace(frame=sys._getframe(1)), SimpleNamespace(frame=sys._getframe(2))]
