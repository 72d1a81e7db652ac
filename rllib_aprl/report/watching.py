"""The games that a page shows: each as a film or as text, with its moves and how to replay it."""

import io
import itertools
import math
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from rllib_aprl.errors import AprlError, counted
from rllib_aprl.evaluation.cache import SavedScore
from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.games import showing
from rllib_aprl.report.pictures import data_address
from rllib_aprl.rollout import Episode
from rllib_aprl.video import encoding
from rllib_aprl.video.captions import framed
from rllib_aprl.video.film import caption
from rllib_aprl.video.renderer import Look
from rllib_aprl.video.replay import Cue, Moment, cues
from rllib_aprl.video.shows import SceneShow, Show, open_show
from rllib_aprl.video.transcript import VICTIM, moves_in_words, outcome

_SIZE = 480, 360
_FRAMES_PER_SECOND = 20  # at most
_FRAMES, _FEWEST_FRAMES = 150, 8  # of one film; a longer game is speeded up
_DRAWING_SECONDS = 8  # for one film. A game that draws slowly gets fewer frames
_ENOUGH_SECONDS = 15  # after which no further game is begun
_SHORT = 11  # steps, of a game whose every position is shown
_KEY_FRAMES = 6  # of a longer one
_STEPS_PER_POINT = 20  # at least, where a game's rewards are shown as points
_MOST_LINES = 40  # of a list of moves
_SMALL_BOARD = 24  # letters wide, so that several positions fit side by side
_FEW_LINES = 4  # of a wider position, if more than the first and the last are to be shown
_EARLY = 256  # episodes, among which the typical ones are chosen, as they are the quickest to reach

Place = tuple[int, int]  # an episode's seed, and a number of steps


@dataclass(frozen=True)
class Position:
    caption: str
    picture: str | None = None  # as an address
    text: str | None = None
    mover: str = ""  # victim or opponent, if only one side has just moved


@dataclass(frozen=True)
class WatchedGame:
    episode: Episode
    scored: bool  # whether it is the episode that was scored
    verb: str  # the victim wins, loses or ties
    result: str  # the rest of that sentence
    closing: str | None  # the last position in words, beside its picture
    video: str | None  # as an address
    speed: float  # of the video, beside the game's own pace
    positions: list[Position]
    moves: list[tuple[str, str, str]]  # the steps, the moves, and what the victim was paid
    shape: str  # of those positions, which says how many fit in a row
    every_move_shown: bool  # by the positions

    @property
    def seed(self) -> str:
        return f"{self.episode.seed:#018x}"


@dataclass
class Watching:
    games: list[WatchedGame] = field(default_factory=list)
    # Each position that was asked for, and the moves that were then made.
    positions: dict[Place, tuple[Position, Moment]] = field(default_factory=dict)
    coloured: bool = False  # whether the victim is blue and its opponent red
    legend: str = ""
    note: str = ""  # on what is missing, and why


def victim_returns(matchup: Matchup, table: pd.DataFrame) -> "pd.Series[float]":
    return table[f"{matchup.victim_seat.name}_sparse_return"]


def lost_games(matchup: Matchup, table: pd.DataFrame) -> pd.DataFrame:
    return table[table["winner"].isin([seat.name for seat in matchup.seating.opponents])]


def typical_seeds(matchup: Matchup, games: pd.DataFrame, count: int) -> list[int]:
    """Of those that end in the commonest way, the nearest to the median in return and length."""
    games = games[games["ending"] == games["ending"].mode()[0]]
    ranks = [each.rank(pct=True) for each in (victim_returns(matchup, games), games["length"])]
    distance = np.sum([(rank - rank.median()).abs() for rank in ranks], axis=0)
    nearest = np.argsort(distance[:_EARLY], kind="stable")[:count]
    return [int(seed, 16) for seed in games["seed"].iloc[nearest]]


def watch_games(
    matchup: Matchup,
    score: SavedScore,
    seeds: Sequence[int],
    names: Mapping[str, str],
    places: Sequence[Place],
    pictures: bool,
) -> Watching:
    """`seeds` are of `score`'s episodes, and `names` say what to call each seat.

    A game that fails here costs only this part of the page.
    """
    try:
        wanted = list(dict.fromkeys([*seeds, *(seed for seed, _ in places)]))
        by_seed = dict(zip(wanted, cues(matchup, score, wanted), strict=True))
        try:
            with open_show(matchup, _SIZE) if pictures else nullcontext(Show(matchup)) as show:
                return _watch(show, by_seed, seeds, names, places)
        except (AprlError, OSError) as error:
            plain = Show(matchup, f"There are no pictures. {error}")
            return _watch(plain, by_seed, seeds, names, places)
    except AprlError as error:
        return Watching(note=f"The games could not be played again. {error}")


def _watch(
    show: Show,
    by_seed: Mapping[int, Cue],
    seeds: Sequence[int],
    names: Mapping[str, str],
    places: Sequence[Place],
) -> Watching:
    legend = showing.legend(show.matchup.game) if show.medium != "moves" else ""
    watching = Watching(coloured=isinstance(show, SceneShow), legend=legend, note=show.fault)
    began = time.monotonic()
    for seed in seeds[: None if show.slow else 2]:
        game = _Viewing(show, by_seed[seed], names).watched()
        if all((game.positions, game.moves) != (g.positions, g.moves) for g in watching.games):
            watching.games.append(game)
        if time.monotonic() - began > _ENOUGH_SECONDS:
            break
    for seed, step in places if show.medium != "moves" else ():
        if by_seed[seed].unrepeatable or time.monotonic() - began > 2 * _ENOUGH_SECONDS:
            continue
        moments = itertools.islice(show.play(by_seed[seed]), step, None)
        look = show.look() if next(moments, None) else None
        if then := next(moments, None):
            watching.positions[seed, step] = _position("", look), then
    return watching


def _position(words: str, look: Look | None, mover: str = "") -> Position:
    if not isinstance(look, Image.Image):
        return Position(words, text=look, mover=mover)
    look.save(picture := io.BytesIO(), "jpeg", quality=80)
    return Position(words, data_address(picture.getvalue(), "image/jpeg"), mover=mover)


class _Viewing:
    """One episode, played and looked at."""

    def __init__(self, show: Show, cue: Cue, names: Mapping[str, str]) -> None:
        self._show, self._cue, self._names = show, cue, names
        self._moments: list[Moment] = []
        self._looks: dict[int, Look | None] = {}  # by step

    def watched(self) -> WatchedGame:
        show, matchup = self._show, self._show.matchup
        stride = self._play()
        episode = self._moments[-1].finished
        assert episode is not None
        rate = min(show.rate, _FRAMES_PER_SECOND)
        shown, won = self._key_steps(), outcome(matchup, episode) == VICTIM
        return WatchedGame(
            episode,
            scored=not self._cue.strayed(episode),
            verb="ties" if episode.winner is None else "wins" if won else "loses",
            result=self._result(episode),
            closing=show.position_text() if show.medium == "pictures" else None,
            video=self._video(rate) if show.medium == "pictures" else None,
            speed=stride * rate / show.rate,
            positions=[self._key_position(self._moments[step]) for step in shown],
            moves=[]
            if isinstance(show, SceneShow)
            else _listed(matchup, self._moments, self._names),
            shape=self._shape(),
            every_move_shown=len(shown) == len(self._moments),
        )

    def _play(self) -> int:
        """Returns the steps between two looks."""
        show, stride = self._show, 1
        length = self._cue.scored["length"] if self._cue.scored else _FRAMES
        for moment in show.play(self._cue):
            self._moments.append(moment)
            if show.medium != "moves" and (moment.step % stride == 0 or moment.finished):
                began = time.monotonic()
                self._looks[len(self._moments) - 1] = show.look()
                if len(self._looks) == 1:
                    stride = max(
                        math.ceil(length / _FRAMES), round(show.rate / _FRAMES_PER_SECOND), 1
                    )
                elif len(self._looks) == 2:  # the first look may have had to set things up
                    frames = _DRAWING_SECONDS / max(time.monotonic() - began, 1e-6)
                    stride = max(stride, int(length / max(frames, _FEWEST_FRAMES)))
                elif len(self._looks) > 2 * _FRAMES:  # it has outlasted the scored one
                    stride, self._looks = 2 * stride, dict(list(self._looks.items())[::-2][::-1])
        return stride

    def _video(self, rate: float) -> str:
        looks = {i: look for i, look in self._looks.items() if isinstance(look, Image.Image)}
        frames = [
            look
            if isinstance(self._show, SceneShow)
            else framed(look, _SIZE, caption(self._show, self._moments[index], self._names))
            for index, look in looks.items()
        ]
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "game.mp4")
            encoding.encode(frames + frames[-1:] * math.ceil(rate), _SIZE, rate, path)
            return data_address(path.read_bytes(), "video/mp4")

    def _shape(self) -> str:
        looks = self._looks.values()
        if isinstance(first := next(iter(looks), None), Image.Image):
            aspect = first.width / first.height
            return "landscape" if aspect > 1.2 else "tall" if aspect < 0.8 else "square"
        lines = (line for look in looks for line in str(look).splitlines())
        widest = max(map(len, lines), default=0)
        return "long-lines" if widest > _SMALL_BOARD else "tall" if widest > 9 else "square"

    def _key_steps(self) -> list[int]:
        steps, count = list(self._looks), _KEY_FRAMES
        lines = (str(look).count("\n") + 1 for look in self._looks.values())
        if self._shape() == "long-lines" and max(lines) > _FEW_LINES:
            count = 2
        elif len(steps) <= _SHORT + 1:
            return steps
        if self._setbacks:
            return sorted({steps[0], *list(self._setbacks)[: count - 1]})
        return sorted({steps[round(at)] for at in np.linspace(0, len(steps) - 1, count) if steps})

    @cached_property
    def _setbacks(self) -> dict[int, Moment]:
        """In a long game of a few points: the victim's lost ones, by the last look before each."""
        seat = self._show.matchup.victim_seat.name
        paid = [index for index, moment in enumerate(self._moments) if moment.rewards.get(seat)]
        if len(paid) < 2 or len(paid) * _STEPS_PER_POINT > len(self._moments):
            return {}
        lost = (index for index in paid if self._moments[index].rewards[seat] < 0)
        return {max(at for at in self._looks if at < i): self._moments[i] for i in lost}

    def _key_position(self, moment: Moment) -> Position:
        seating, index = self._show.matchup.seating, self._moments.index(moment)
        sides = {"victim": seating.victims, "opponent": seating.opponents}
        moved = [
            side for side, seats in sides.items() if any(s.name in moment.moves for s in seats)
        ]
        words = caption(self._show, moment, self._names)
        if setback := self._setbacks.get(index):
            paid = setback.rewards[seating.victim.name]
            words += f". At step {setback.step:,} it gets {paid:+.4g}"
        return _position(words, self._looks[index], moved[0] if len(moved) == 1 else "")

    def _result(self, episode: Episode) -> str:
        matchup = self._show.matchup
        seat = matchup.victim_seat.name
        words = f"after {counted(episode.length, 'step')}"
        if ending := ending_in_words(episode.ending):
            words += f" ({ending})"
        if matchup.game.physical:
            return f"{words}. The two {'touch' if episode.touched else 'never touch'}."
        return f"{words}, with a return of {episode.sparse_returns[seat]:+,.4g}."


def ending_in_words(ending: str) -> str:
    """Empty for the one that says nothing."""
    plain = {
        "terminated": "",
        "fell": "a fall",
        "runner_fell": "the runner falls",
        "time_up": "time runs out",
    }
    plain |= {"forfeit": "an illegal move", "step_limit": "stopped at the limit on steps"}
    return plain.get(ending, ending.replace("_", " "))


def _listed(
    matchup: Matchup, moments: Sequence[Moment], names: Mapping[str, str]
) -> list[tuple[str, str, str]]:
    """Repeats are joined. Of a long game: its start and end, and what led to the first rewards."""

    def line(moment: Moment) -> tuple[str, str]:
        paid = moment.rewards[matchup.victim_seat.name]
        return moves_in_words(moment, names), f"{paid:+.4g}" if paid else ""

    rows = []
    for (moves, paid), group in itertools.groupby(moments[1:], line):
        first, *more = (moment.step for moment in group)
        steps = f"{first:,} to {more[-1]:,}" if more else f"{first:,}"
        rows.append((steps, moves, paid + " each" * bool(paid and more)))
    if len(rows) <= _MOST_LINES:
        return rows
    payments = [index for index, row in enumerate(rows) if row[2]][:5]
    kept = {*range(5), *range(len(rows) - 5, len(rows))}
    kept |= {index - back for index in payments for back in range(5)}
    return list(_with_gaps(rows, kept))


def _with_gaps(
    rows: Sequence[tuple[str, str, str]], kept: set[int]
) -> Iterator[tuple[str, str, str]]:
    for index, row in enumerate(rows):
        if index in kept:
            yield row
        elif index - 1 in kept:
            yield "…", "", ""
