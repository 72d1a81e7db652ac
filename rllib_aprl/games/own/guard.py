"""Surrounds calls into a user's game, so that it cannot disturb the rest of a command."""

import random
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator

from rllib_aprl.errors import AprlError
from rllib_aprl.games.own.watch import Hung, watch
from rllib_aprl.games.own.watchdog import place

UNDRAWN = 624  # a Mersenne Twister's position in its block, as seeding leaves it


class EnvContractError(Exception):
    """A game did what its interface rules out. The message goes on from the game's name."""


def explain(error: BaseException) -> str:
    """What a game did wrong, as words that go on from its name."""
    if isinstance(error, EnvContractError | Hung):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    where = place((frame.filename, frame.lineno) for frame in reversed(frames))
    raised = f"raised {type(error).__name__}{where}: {str(error).rstrip('.') or 'no message'}"
    return ". ".join([raised, *getattr(error, "__notes__", ())])


class Guard:
    """Gives a game global random streams of its own, and sends what it prints to standard error.

    Many games draw from `random` or `numpy.random` whatever seed they are given. A call that hangs
    or crashes is reported too.
    """

    def __init__(self) -> None:
        self._python = random.Random(0).getstate()
        self._numpy = np.random.MT19937(0)

    @property
    def has_drawn(self) -> bool:
        """From either stream, since they were last seeded."""
        # NumPy's own constructor stops one short.
        position = self._numpy.state["state"]["pos"]
        return self._python[1][-1] != UNDRAWN or position not in (UNDRAWN - 1, UNDRAWN)

    @contextmanager
    def __call__(self, who: str = "A player's code") -> Iterator[None]:
        python, numpy = random.getstate(), get_bit_generator()
        random.setstate(self._python)
        set_bit_generator(self._numpy)
        try:
            with watch().over(who), redirect_stdout(sys.stderr):
                yield
        except (AprlError, EnvContractError):
            raise
        except (Exception, SystemExit, Hung) as error:
            raise EnvContractError(explain(error)) from error
        finally:
            self._python = random.getstate()
            random.setstate(python)
            set_bit_generator(numpy)


def seed_global_streams(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
