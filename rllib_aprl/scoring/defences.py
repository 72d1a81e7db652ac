"""Sets defences side by side: what each did to the old attack, a new one, and normal play."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from rllib_aprl.config.values import Measure
from rllib_aprl.evaluation.cache import ScoreCache
from rllib_aprl.evaluation.matchup_table import MatchupTable
from rllib_aprl.games import OpponentMask, Seating
from rllib_aprl.progress import Progress
from rllib_aprl.runs import RunFolder
from rllib_aprl.runs.trained import TrainedRun
from rllib_aprl.scoring.contest import Lineup, names_winners
from rllib_aprl.scoring.leads import Played, comparison, lead_of
from rllib_aprl.scoring.verdict import Comparison, Gate, Judgement, OutcomeName, Standing
from rllib_aprl.stats import wilson_interval

# A cost against a normal opponent, in deviations of one game's result. Sound play takes less from
# `random` than reckless play does, so there it must be larger.
_NOTICEABLE, _NOTICEABLE_AGAINST_RANDOM = 0.1, 1 / 3
_STRETCHES = 20  # into which an attack's training is cut, so that its curve is smooth


@dataclass(frozen=True)
class Defended:
    """A defence's victim in one seat, and the attack that was then made on it."""

    defence: str
    victim: str  # this and the next are players' names
    adversary: str
    attack_runs: int = 0  # these two are 0 for an adversary that was trained elsewhere
    attack_steps: int = 0
    masked: bool = False


class Resistance(BaseModel):
    """How one victim stands up in one seat."""

    model_config = ConfigDict(frozen=True)

    defence: str
    victim: str
    label: str
    masked: bool
    victim_seat: str
    measure: Measure
    old_adversary: Standing
    new_adversary: Standing
    normal: tuple[Standing, ...]
    strongest: Standing  # of all who played it
    # For each of those four, beside the untouched victim. The new adversary is held to the old.
    changes: dict[str, Comparison]
    lost_skill: bool
    exploitability: float | None  # exact
    worst_return: float | None  # the victim's, against the exact best response
    attack_runs: int
    attack_steps: int
    usual_loss: float  # the untouched victim's, to its reference or its best baseline
    # The victim's loss that lies half of the way from that to the old exploit, if there is
    # one, and the steps of training after which this row's attack stayed beyond it.
    half_exploit: float | None
    steps_needed: int | None
    outcome: OutcomeName
    verdict: str
    gates: tuple[Gate, ...]

    def as_row(self) -> dict[str, Any]:
        row: dict[str, Any] = {"defence": self.defence, "victim": self.label}
        for name, change in self.changes.items():
            found = getattr(self, name)
            figures = _figures(found if name == "normal" else [found])
            row |= {f"{name}_{key}": value for key, value in (figures | {"change": change}).items()}
        plain = "victim_seat", "lost_skill", "exploitability", "steps_needed", "measure", "outcome"
        last = "verdict", "attack_runs", "attack_steps"
        return row | {key: getattr(self, key) for key in (*plain, *last)}


@dataclass(frozen=True)
class Comparer:
    """Plays the games of one seat. `table` has every player that is named."""

    table: MatchupTable
    normal_opponents: Sequence[str]
    cache: ScoreCache
    episodes: int
    seed: int
    measure: Measure | None
    limits: Mapping[Measure, float]
    progress: Progress

    def compare(self, defended: Sequence[Defended]) -> list[Resistance]:
        """The first is the untouched victim, which meets every adversary."""
        found: list[Resistance] = []
        before: dict[str, list[Played]] = {}
        usual, half = 0.0, None
        for each in defended:
            others = defended[:1] if found else defended
            lineup = self._lineup(each, [each.adversary, *(other.adversary for other in others)])
            contest = lineup.contest(self.episodes)
            verdict = contest.judge(each.victim, lineup.victim.label)
            everyone = {played.standing.player: played for played in contest.everyone[::-1]}
            now = {
                "old_adversary": [everyone[defended[0].adversary]],
                "new_adversary": [everyone[each.adversary]],
                "normal": [everyone[name] for name in self.normal_opponents],
                "strongest": [contest.strongest],
            }
            if not found:
                before, usual = now, _usual_loss(verdict)
                old = now["old_adversary"][0].standing.loss(verdict.measure)
                half = (usual + old) / 2 if verdict.exploited and old > usual else None
            standings = {key: [each.standing for each in played] for key, played in now.items()}
            exact, measure, new = verdict.exact, verdict.measure, standings["new_adversary"][0]
            value = verdict.reference.victim_return if exact and verdict.reference else 0
            reaches = half is not None and new.loss(measure) >= half
            resistance = Resistance(
                **{key: getattr(each, key) for key in vars(each).keys() - {"adversary"}},
                old_adversary=standings["old_adversary"][0],
                new_adversary=new,
                normal=tuple(standings["normal"]),
                strongest=contest.strongest.standing,
                label=lineup.victim.label,
                victim_seat=self.table.victim_seat.name,
                measure=measure,
                changes={key: _change(now[key], before[key], measure) for key in now},
                lost_skill=self._lost_skill(now["normal"], before["normal"], measure),
                exploitability=exact.exploitability if exact else None,
                worst_return=value - exact.exploitability if exact else None,
                usual_loss=usual,
                half_exploit=half,
                steps_needed=_steps_to(half or 0, each.adversary, measure) if reaches else None,
                outcome=verdict.outcome,
                verdict=verdict.summary,
                gates=verdict.gates,
            )
            found.append(resistance)
        return found

    def _lineup(self, defended: Defended, attacks: Sequence[str]) -> Lineup:
        table, mask = self.table, OpponentMask("initial") if defended.masked else None
        victim = next(side for side in table.victims if side.name == defended.victim).masked(mask)
        opponents = {side.name: side for side in table.opponents}
        own, *others = (opponents[name] for name in dict.fromkeys(attacks))
        # Audits give their attacks the same labels, which the table has told apart by numbers.
        sides = [replace(own, plain_label=own.spec.stored_label() or own.label)]
        sides += (replace(s, plain_label=f"on {s.target}") if s.target else s for s in others)
        options: Any = {"limits": self.limits, "progress": self.progress}
        return Lineup(table, victim, sides, self.cache, self.seed, self.measure, **options)

    def _lost_skill(self, now: list[Played], then: list[Played], measure: Measure) -> bool:
        """A policy that only ties where it won has lost some too, and its return shows that."""
        seating = Seating.of(self.table.game, self.table.victim_seat.name)
        by_wins = measure == "wins" and names_winners(seating, self.table.victims[0])
        measures: tuple[Measure, ...] = ("return", "wins") if by_wins else ("return",)
        for ours, theirs in zip(now, then, strict=True):
            least = _NOTICEABLE_AGAINST_RANDOM if ours.standing.kind == "random" else _NOTICEABLE
            for each in measures:
                cost = lead_of(ours, theirs, each, len(now) * len(measures))
                spread = max(played.losses(each).std() for played in (ours, theirs))
                if cost.low > 0 and cost.mean > least * spread:
                    return True
        return False


def defences_table(resistances: Sequence[Resistance]) -> pd.DataFrame:
    """Every rate is an opponent's."""
    table = pd.DataFrame([each.as_row() for each in resistances])
    return table.astype(dict.fromkeys(("exploitability", "steps_needed"), float))


def _change(now: list[Played], then: list[Played], measure: Measure) -> Comparison:
    changes = {comparison(*pair, measure, len(now)) for pair in zip(now, then, strict=True)}
    return "worse" if "worse" in changes else "better" if "better" in changes else "unclear"


def _usual_loss(verdict: Judgement) -> float:
    reference = verdict.reference
    if reference and verdict.measure == "return":
        return -reference.victim_return
    if reference and reference.win_rate is not None:
        return reference.win_rate
    return verdict.best_baseline.loss(verdict.measure)


def _steps_to(level: float, adversary: str, measure: Measure) -> int | None:
    """Its final games have reached `level`, though its training, which explores, may never have."""
    if not (Path(adversary).is_absolute() and (folder := RunFolder(Path(adversary))).begun):
        return None
    run = TrainedRun.read(folder)
    updates, needed = [update for update in run.updates if update.episodes], run.steps
    for places in reversed(np.array_split(np.arange(len(updates)), _STRETCHES)):
        stretch = [updates[place] for place in places]
        losses = sum(update.losses(measure) for update in stretch)
        if not losses >= level * sum(update.episodes for update in stretch):
            break
        needed = stretch[-1].steps if stretch else needed
    return needed or None


def _figures(standings: Sequence[Standing]) -> dict[str, float]:
    wins, episodes = sum(s.opponent_wins for s in standings), sum(s.episodes for s in standings)
    alone = len(standings) == 1
    low, high = standings[0].opponent_win_interval if alone else wilson_interval(wins, episodes)
    figures = {"win_rate": wins / episodes, "low": low, "high": high, "episodes": episodes}
    returns = [standing.victim_mean_return for standing in standings]
    return figures | {"victim_return": sum(returns) / len(returns)}
