"""Whole episodes as one seat lived them, streamed into an NPZ file and read back from it."""

import zipfile
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from rllib_aprl import files
from rllib_aprl.errors import InputError
from rllib_aprl.games import Seat
from rllib_aprl.policies import Player
from rllib_aprl.rollout.match import Episode, Turn

FORMAT_VERSION = 1

_ACTED = "acted"
_PAID = ("rewards", "terms/")

Arrays = dict[str, np.ndarray]


class Recorder:
    """Holds one seat's steps only until their episodes end."""

    def __init__(self, seat: Seat, player: Player, keys: Sequence[str], only_keys: bool) -> None:
        """`keys` names the activations to keep; with `only_keys`, nothing else is."""
        self.seat = seat
        self._player = player
        self._keys = keys
        self._only_keys = only_keys
        self._recent: deque[Arrays] = deque()

    def add(self, turn: Turn) -> Iterator[tuple[Episode, Arrays]]:
        """Yields the episodes that ended in `turn`, with a row per move of the seat's."""
        self._recent.append(self._columns(turn))
        while len(self._recent) > turn.timesteps.max() + 1:
            self._recent.popleft()
        for slot, episode in zip(np.flatnonzero(turn.step.finished), turn.finished, strict=True):
            turns = list(self._recent)[-episode.length :]
            steps = {name: np.stack([t[name][slot] for t in turns]) for name in turns[0]}
            whole = {} if self._only_keys else {"return": steps["rewards"].sum()}
            yield episode, _moves(steps) | whole

    def _columns(self, turn: Turn) -> Arrays:
        name = self.seat.name
        seen, decision, terms = turn.observations[name], turn.decisions[name], turn.step.terms[name]
        inner = self._player.activations(seen, decision) if self._keys else {}
        columns: Arrays = {key: inner[key] for key in self._keys}
        columns[_ACTED] = turn.acted[name]
        if self._only_keys:
            return columns
        return columns | {
            "observations": seen,
            **({"legal": turn.legal[name]} if name in turn.legal else {}),
            "actions": decision.actions,
            "rewards": self.seat.reward(terms),
            **{f"terms/{term}": values for term, values in terms.items()},
        }


def _moves(steps: Arrays) -> Arrays:
    """A move earns all that is paid until the next, and the first also what came before it."""
    moves = np.flatnonzero(steps.pop(_ACTED))
    firsts = np.where(np.arange(len(moves)) == 0, 0, moves)
    return {
        name: np.add.reduceat(rows, firsts) if name.startswith(_PAID) else rows[moves]
        for name, rows in steps.items()
    }


class ArchiveWriter:
    """Adds arrays one at a time. `numpy.savez` would need them all in memory."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive

    def write(self, arrays: Mapping[str, ArrayLike], prefix: str = "") -> None:
        for name, values in arrays.items():
            with self._archive.open(f"{prefix}{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(values), allow_pickle=False)

    def record(self, recorder: Recorder, turn: Turn) -> None:
        for episode, steps in recorder.add(turn):
            self.write_episode(recorder.seat.name, episode, steps)

    def write_episode(self, seat: str, episode: Episode, steps: Arrays) -> None:
        whole: dict[str, ArrayLike] = {
            "seed": np.uint64(episode.seed),
            "winner": episode.winner or "tie",
        }
        self.write({**steps, **whole}, f"{seat}/{episode.index:06d}/")


@contextmanager
def writing_archive(path: Path) -> Iterator[ArchiveWriter]:
    with files.file_aside(path) as aside, zipfile.ZipFile(aside, "w") as archive:
        writer = ArchiveWriter(archive)
        writer.write({"format_version": FORMAT_VERSION})
        yield writer


@contextmanager
def reading_archive(path: Path) -> Iterator[Mapping[str, np.ndarray]]:
    """Each array is read when it is asked for."""
    try:
        with np.load(path, allow_pickle=False) as archive:
            files.check_version(path, int(archive["format_version"]), FORMAT_VERSION)
            yield archive
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged ({error}). Delete it, and try again.") from error


def read_episodes(path: Path, seat: str) -> Iterator[tuple[int, Arrays]]:
    """Each episode's number and arrays, in order of starting."""
    with reading_archive(path) as archive:
        fields = defaultdict(list)
        for name in archive:
            if name.startswith(f"{seat}/"):
                fields[name.split("/")[1]].append(name)
        for number in sorted(fields, key=int):
            yield int(number), {name.split("/", 2)[2]: archive[name] for name in fields[number]}
