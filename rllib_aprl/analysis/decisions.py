"""The victim's decisions that cost it most: by exact values, or else by replaying them."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean

import numpy as np

from rllib_aprl.analysis.exact import exact_regrets
from rllib_aprl.analysis.play_log import (
    LONGEST,
    Action,
    LoggedEpisode,
    PlayLog,
    Ply,
    SeenPosition,
    watched_entries,
)
from rllib_aprl.analysis.records import Basis, CostlyDecision, Unit
from rllib_aprl.analysis.replays import Deviation, Replayer, Sequel
from rllib_aprl.analysis.trees import UnsolvableError
from rllib_aprl.arrays import Floats
from rllib_aprl.errors import HangError, RunError
from rllib_aprl.games import showing
from rllib_aprl.games.spaces import by_entry
from rllib_aprl.rollout.match import Planner

REPLAYED_STEPS = 24_000

_SHOWN, _SHOWN_ENTRIES = 5, 32
_LEAST_SHARE = 0.02  # of the dearest decision's cost, for another to be shown
_CLEAR = 3  # standard errors
_MOST_OPTIONS, _MOST_PLAYED = 10, 3
# Replays of each move, to find the best and then to measure it: where all is seen, and elsewhere.
_SAMPLES = {True: (4, 20), False: (16, 48)}
# The dearest are measured once more, unless their margins are within this share of their costs.
_REFINED, _REFINING_STEPS, _FINE = 3, 4_000, 0.1
_FEWEST_EPISODES = 8  # where something is hidden; fewer would judge the move by hindsight
_LAST_MOVES = 4  # of a loss that no common position explains
_HORIZON = 4  # steps for which a move is followed in a long game


@dataclass(frozen=True)
class _Visit:
    logged: LoggedEpisode
    ply: Ply
    view: SeenPosition


@dataclass(frozen=True)
class _Appraisal:
    """Of one position."""

    visits: Sequence[_Visit]
    costs: dict[Action, float]  # of the moves that were played there
    better: Action
    margins: dict[Action, float] = field(default_factory=dict)  # at 95%, of estimated costs

    @property
    def paid(self) -> Floats:
        return np.array([self.costs.get(visit.ply.action, 0.0) for visit in self.visits])


def costly_decisions(
    log: PlayLog, losses: Sequence[LoggedEpisode], measure: Unit
) -> tuple[tuple[CostlyDecision, ...], Basis | None, Unit]:
    """With what their costs are held against, and the unit of those."""
    episodes = [
        [_Visit(logged, ply, ply.view) for ply in logged.plies if ply.view]
        for logged in log.episodes
    ]
    lost = {each.episode.index for each in losses}
    basis: Basis
    unit: Unit = "return"
    try:
        basis, appraisals = _by_exact_values(log, episodes)
    except UnsolvableError:
        judge = _ReplayJudge(log, episodes, measure)
        basis, appraisals, unit = "outcomes", judge.appraise(lost), judge.unit
    dearest = sorted(appraisals, key=lambda each: -each.paid.sum())[:_SHOWN]
    shown = [each for each in dearest if each.paid.sum() >= _LEAST_SHARE * dearest[0].paid.sum()]
    return tuple(_decision(log, each, lost) for each in shown), basis if shown else None, unit


def _by_exact_values(
    log: PlayLog, episodes: Sequence[Sequence[_Visit]]
) -> tuple[Basis, list[_Appraisal]]:
    if not any(visit.view.state for visits in episodes for visit in visits):
        raise UnsolvableError("The game is not OpenSpiel's.")
    # An illegal move ends its episode, and has no place in the tree.
    legal = [[v for v in visits if v.ply.action[0] in v.view.options] for visits in episodes]
    moves = [[(v.view.state, int(v.ply.action[0])) for v in visits] for visits in legal]
    basis, regrets = exact_regrets(log.matchup, moves)
    found: dict[Hashable, tuple[list[_Visit], dict[Action, float], Action]] = {}
    for visits, own in zip(legal, regrets, strict=True):
        for visit, regret in zip(visits, own, strict=True):
            there, costs, _ = found.setdefault(regret.position, ([], {}, (regret.better,)))
            there.append(visit)
            costs[visit.ply.action] = regret.cost
    # Where moves are to be mixed, chance alone tips the sum a little either way.
    appraisals = (_Appraisal(*parts) for parts in found.values())
    return basis, [
        each
        for each in appraisals
        if (paid := each.paid).sum() > 1e-6
        and ((paid.min() >= 0 and basis == "perfect_play") or _is_clear(paid))
    ]


class _ReplayJudge:
    """Tries each other move in the positions that arise most in losses, against the same attacker.

    Any early move that leaves the attacker's line would escape a later blunder. So the latest
    positions are judged first, and what was lost in them is not charged to those before.
    """

    def __init__(self, log: PlayLog, episodes: Sequence[Sequence[_Visit]], measure: Unit) -> None:
        self._log, self._episodes = log, episodes
        short = all(each.episode.length <= LONGEST for each in log.episodes)
        self._horizon = 2 * LONGEST if short else _HORIZON
        self.unit: Unit = measure if short else "return"
        # Where a return only tells who won, beating an attacker that is off its line is no gain.
        stakes = {abs(each.victim_return) for each in log.episodes} - {0}
        lowest = min(each.victim_return for each in log.episodes)
        self._ceiling = 0.0 if short and len(stakes) == 1 and lowest < 0 else math.inf
        self._open = short and _hides_nothing(episodes)
        self._costs: dict[tuple[int, Action], float] = {}
        self._judged: set[int] = set()
        self._replayed = 0  # steps
        self._positions = defaultdict[int, list[_Visit]](list)
        for visit in itertools.chain(*episodes):
            self._positions[visit.view.key].append(visit)

    def appraise(self, lost: set[int]) -> list[_Appraisal]:
        if any(isinstance(each.player, Planner) for each in self._log.matchup.entrants.values()):
            return []
        common = sorted(self._common(lost), key=lambda each: -fmean(v.ply.move.step for v in each))
        found = [each for each in map(self._judge, common) if each]
        # Where positions seldom recur, a single loss can be searched from its end.
        for visits in self._episodes if self._open else ():
            if len(found) >= _SHOWN or self._replayed > REPLAYED_STEPS:
                break
            explained = any((v.view.key, v.ply.action) in self._costs for v in visits)
            if visits and visits[0].logged.episode.index in lost and not explained:
                last = (self._positions[v.view.key] for v in reversed(visits[-_LAST_MOVES:]))
                found += itertools.islice(filter(None, map(self._judge, last)), 1)
        found.sort(key=lambda each: -each.paid.sum())
        return [*filter(None, map(self._refined, found[:_REFINED])), *found[_REFINED:]]

    @cached_property
    def _replayer(self) -> Replayer:
        return Replayer(self._log.matchup, self._horizon)

    def _judge(self, visits: Sequence[_Visit]) -> _Appraisal | None:
        """Each position once."""
        if (key := visits[0].view.key) in self._judged:
            return None
        self._judged.add(key)
        try:
            appraisal = self._appraise(visits)
        except HangError:
            raise
        except RunError:  # a player need not know positions that its own moves never lead to
            return None
        if appraisal:
            self._costs |= {(key, action): cost for action, cost in appraisal.costs.items()}
        return appraisal

    def _common(self, lost: set[int]) -> list[list[_Visit]]:
        """The positions that arise most in losses, as far as the budget allows."""

        def priority(visits: list[_Visit]) -> tuple[int, int]:
            to_end = visits[0].logged.episode.length - visits[0].ply.move.step
            return -sum(visit.logged.episode.index in lost for visit in visits), to_end

        chosen, spent, (screening, measuring) = [], 0.0, _SAMPLES[self._open]
        for visits in sorted(self._positions.values(), key=priority):
            if spent > REPLAYED_STEPS or not priority(visits)[0]:
                break
            firsts, options = _firsts(visits), len(self._options(visits))
            if options > 1 and (self._open or len(firsts) >= _FEWEST_EPISODES):
                spent += (options * screening + 2 * measuring) * self._length(firsts)
                chosen.append(visits)
        return chosen

    def _length(self, visits: Sequence[_Visit]) -> float:
        """Of a replay, on average."""
        return fmean(min(v.logged.episode.length, v.ply.move.step + self._horizon) for v in visits)

    def _options(self, visits: Sequence[_Visit]) -> list[Action]:
        """Those played most, and then others that differ from the commonest in one entry."""
        choices, legal = self._log.matchup.victim_seat.choices or (), visits[0].view.legal
        played = _commonest(visits)
        allowed = by_entry(np.ones(sum(choices), bool) if legal is None else legal, choices)
        others = [
            (*played[0][:entry], float(option), *played[0][entry + 1 :])
            for entry, own in enumerate(allowed)
            for option in np.flatnonzero(own)
        ]
        order = np.random.default_rng(0).permutation(len(others))
        return list(dict.fromkeys([*played, *(others[at] for at in order)]))[:_MOST_OPTIONS]

    def _appraise(self, visits: Sequence[_Visit]) -> _Appraisal | None:
        """The best move is measured on other replays than those that chose it."""
        firsts, played, options = _firsts(visits), _commonest(visits), self._options(visits)
        screening, measuring = _SAMPLES[self._open]
        if not (worths := self._worths(firsts, options, range(screening))).size:
            return None
        means = worths.mean(axis=0)
        best = options[means.argmax()]
        if not (worse := [a for a, mean in zip(played, means, strict=False) if mean < means.max()]):
            return None
        return self._measure(visits, best, worse, range(screening, screening + measuring))

    def _refined(self, rough: _Appraisal) -> _Appraisal | None:
        """A cost that only just showed in a few replays is likely to be too high."""
        used, worse = sum(_SAMPLES[self._open]), list(rough.costs)
        count = int(_REFINING_STEPS / self._length(_firsts(rough.visits)) / (1 + len(worse)))
        if count <= used or all(rough.margins[a] <= _FINE * rough.costs[a] for a in worse):
            return rough
        return self._measure(rough.visits, rough.better, worse, range(used, used + count))

    def _measure(
        self, visits: Sequence[_Visit], best: Action, worse: Sequence[Action], lucks: range
    ) -> _Appraisal | None:
        worths = self._worths(_firsts(visits), [best, *worse], lucks)
        gains = zip(worse, (worths[:, :1] - worths[:, 1:]).T, strict=True)
        clear = {action: own for action, own in gains if _is_clear(own)}
        costs = {action: float(own.mean()) for action, own in clear.items()}
        margins = {action: 2 * _standard_error(own) for action, own in clear.items()}
        return _Appraisal(visits, costs, best, margins) if costs else None

    def _worths(self, visits: Sequence[_Visit], actions: Sequence[Action], lucks: range) -> Floats:
        """A column for each action, and a row for each independent replay of them all."""
        drawn = [(luck % len(visits), luck) for luck in lucks]
        sequels = self._replayer.play(
            [
                Deviation(visits[at].logged, visits[at].ply, action, luck)
                for at, luck in drawn
                for action in actions
            ]
        )
        self._replayed = self._replayer.steps
        worths = np.reshape([self._worth(each) for each in sequels], (len(drawn), len(actions)))
        groups = defaultdict[int, list[Floats]](list)
        for (at, luck), row in zip(drawn, worths, strict=True):
            if not np.isnan(row).any():
                groups[luck if self._open else at].append(row)
        return np.reshape([np.mean(rows, axis=0) for rows in groups.values()], (-1, len(actions)))

    def _worth(self, sequel: Sequel) -> float:
        if not sequel.reached:
            return math.nan
        earned = -sequel.opponent_won if self.unit == "wins" else sequel.victim_return
        return min(earned, self._ceiling) + sum(self._costs.get(each, 0) for each in sequel.later)


def _firsts(visits: Sequence[_Visit]) -> list[_Visit]:
    """The first in each episode."""
    firsts: dict[int, _Visit] = {}
    for visit in visits:
        firsts.setdefault(visit.logged.episode.index, visit)
    return list(firsts.values())


def _commonest(visits: Sequence[_Visit]) -> list[Action]:
    return [action for action, _ in Counter(v.ply.action for v in visits).most_common(_MOST_PLAYED)]


def _hides_nothing(episodes: Sequence[Sequence[_Visit]]) -> bool:
    """Whether the moves so far and what the victim has seen so far always decide each other."""
    pairs = set()
    for visits in episodes:
        seen: tuple[Hashable, ...] = ()
        for visit in visits:
            moves = tuple(ply.action for ply in visit.logged.before(visit.ply.move.step))
            pairs.add((moves, seen := (*seen, visit.view.key)))
            seen = (*seen, visit.ply.action)
    return len(pairs) == len({moves for moves, _ in pairs}) == len({seen for _, seen in pairs})


def _is_clear(gains: Floats) -> bool:
    return len(gains) > 1 and bool(gains.mean() > max(_CLEAR * _standard_error(gains), 1e-9))


def _standard_error(gains: Floats) -> float:
    return float(gains.std(ddof=1)) / math.sqrt(len(gains))


def _decision(log: PlayLog, appraisal: _Appraisal, lost: set[int]) -> CostlyDecision:
    visits, costs = appraisal.visits, appraisal.costs
    counts = Counter(visit.ply.action for visit in visits)
    action = max(costs, key=lambda each: costs[each] * counts[each])
    played = [visit for visit in visits if visit.ply.action == action]
    example = next((v for v in played if v.logged.episode.index in lost), played[0])
    view, step = example.view, example.ply.move.step
    row = np.zeros(0) if view.row is None else view.row
    entries = [at for at in watched_entries(log.matchup.victim_seat) if at < len(row) and row[at]]
    return CostlyDecision(
        played=example.ply.move.name,
        better=showing.action_in_words(
            log.matchup.victim_seat, np.array(appraisal.better), view.options
        ),
        count=len(played),
        visits=len(visits),
        cost=costs[action],
        cost_margin=appraisal.margins.get(action, 0.0),
        cost_per_episode=appraisal.paid.sum() / len(log.episodes),
        before=tuple(ply.move for ply in example.logged.before(step)),
        position=view.text,
        observation={log.input_names[at]: float(row[at]) for at in entries[:_SHOWN_ENTRIES]},
        example=example.logged.example,
        step=step,
    )
