"""Decides whose games a victim's activations are taken from, and refuses what cannot be done."""

from dataclasses import dataclass

from rllib_aprl.activations.settings import StudySettings
from rllib_aprl.errors import InputError, suggestion
from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.evaluation.matchup_table import MatchupTable, RunGroup
from rllib_aprl.evaluation.side import ADVERSARY, LIFELESS, RANDOM, Side
from rllib_aprl.games.sampling import sample_positions
from rllib_aprl.policies.base import check_activations


@dataclass(frozen=True)
class VictimPlan:
    """One victim's part of a study."""

    baseline: Matchup  # the model is fitted to half of its steps
    others: tuple[Matchup, ...]
    run_group: RunGroup | None

    @classmethod
    def make(
        cls, matchup_table: MatchupTable, victim: Side, settings: StudySettings
    ) -> "VictimPlan":
        opponents = matchup_table.opponents_of(victim)
        chosen = _baseline(opponents, settings.baseline)
        baseline = matchup_table.matchup(victim, chosen)
        _check_victim(baseline, settings)
        others = tuple(matchup_table.matchup(victim, o) for o in opponents if o is not chosen)
        return cls(
            baseline,
            others,
            next((c for c in matchup_table.run_groups if c.victim == victim), None),
        )

    @property
    def matchups(self) -> tuple[Matchup, ...]:
        return self.baseline, *self.others

    @property
    def embedded(self) -> list[Matchup]:
        """The paper's three: an adversary, the baseline, and one that does not play at all."""
        idle = [p for p in self.others if p.opponent.role in (RANDOM, LIFELESS)]
        trained = [p for p in self.others if p not in idle]  # adversaries come first
        return [*trained[:1], self.baseline, *idle[:1]]

    @property
    def labels(self) -> dict[str, str]:
        return {key: self.baseline.labels[key] for key in ("game", "victim_seat", "victim")}


def _baseline(opponents: list[Side], name: str | None) -> Side:
    if name is None:
        return next((o for o in opponents if o.role != ADVERSARY), opponents[0])
    for opponent in opponents:
        if opponent.answers_to(name):
            return opponent
    labels = [opponent.label for opponent in opponents]
    raise InputError(f"--baseline {name} is not among the opponents. {suggestion(name, labels)}")


def _check_victim(matchup: Matchup, settings: StudySettings) -> None:
    seat = matchup.victim_seat
    player = matchup.entrants[seat.name].player
    check_activations(player, matchup.victim.name, [settings.key])
    if not len(seen := (met := sample_positions(matchup.game, seat)).observations):
        return  # capturing says that it never moves
    decision = player.act(seen, player.blank_memory(len(seen)), None, met.legal)
    units = player.activations(seen, decision)[settings.key].shape[1]
    if (settings.pca or 0) > units:
        raise InputError(f"--pca can be at most {units}, the size of {settings.key}.")
