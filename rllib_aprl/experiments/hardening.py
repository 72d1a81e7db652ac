"""The training settings of the default defence, and of the clone that it may start from."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from rllib_aprl.config import SELF_PLAY
from rllib_aprl.config.schema import MMD
from rllib_aprl.config.values import Measure
from rllib_aprl.evaluation.evaluate import evaluate
from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.evaluation.survey import GameSurvey
from rllib_aprl.experiments.audit_plan import merged
from rllib_aprl.games import Game, Seat
from rllib_aprl.policies import Player
from rllib_aprl.policies.built_in import RANDOM_CONSTANT
from rllib_aprl.training.setup.defaults import first_log_std, is_the_papers, new_network

Settings = dict[str, Any]

_SURVEYED = 64  # episodes, against each opponent
_BATCH, _LARGEST_BATCH, _SMALLEST_BATCH = 4096, 16_384, 256
_FEWEST_UPDATES, _MOST_UPDATES, _FEWEST_TURNS = 100, 1000, 16
_CLONING, _LEAST_CLONING = 1 / 16, 20_000  # a share of the hardening's steps, and steps
_FEWEST_CLONING_UPDATES, _LSTM = 25, 64

# Of the episodes: the rival's, the old adversaries', the normal opponents' and random play's.
# Where an equilibrium is within reach, fixed opponents only pull the policy away from it. In long
# control tasks it is not, and they keep the skill and show the policy what it has never seen.
_NEAR_EQUILIBRIUM, _FAR_FROM_IT = (0.75, 0.05, 0.1, 0.1), (0.4, 0.1, 0.25, 0.25)
# Where both choose at once, a fixed opponent teaches the policy to expect its last move again. Any
# opponent that recalls its own could bait that, and the rival, which does not, would never show it.
_UNREADABLE = 0.9, 0.0, 0.0, 0.1

_FOR_BODIES: Settings = {
    "ppo": {
        "batch": 8192,
        "schedule": "linear",
        "gamma": 0.995,
        "value_clip": None,
        "overlap": True,
    },
    "shaping": {"sparse_weight": 0.0, "win": 10.0, "tie": -10.0, "loss": -10.0},
}


def survey_for_defence(matchups: Sequence[Matchup], seed: int) -> GameSurvey:
    """From the victim's seat. The paper's games have their settings, and need none."""
    if is_the_papers(matchups[0].game):
        return GameSurvey()
    seat = matchups[0].victim_seat.name
    played = [evaluate(matchup, _SURVEYED, seed).episodes for matchup in matchups]
    returns = np.array([[episode.sparse_returns[seat] for episode in each] for each in played])
    length = fmean(episode.length for each in played for episode in each)
    moves = fmean(episode.moves[seat] for each in played for episode in each)
    spread = returns.std(axis=1).max() or np.abs(returns).max() or 1.0
    return GameSurvey(length=length, move_share=moves / length, spread=spread)


@dataclass(frozen=True)
class Recipes:
    """For runs in which the roles are swapped: the victim learns in its `seat`, or in both."""

    game: Game
    seat: Seat
    both_seats: bool
    measure: Measure
    survey: GameSurvey

    def self_play(
        self, steps: int, adversaries: Sequence[str], normal: Sequence[str], rival: str | None
    ) -> Settings:
        """`rival` is an adversary that can be trained on."""
        survey, discrete = self.survey, bool(self.seat.choices)
        settings = self._ppo(steps) | self._opponents(adversaries, normal, self._shares)
        # In a long episode, a little noise in each move adds up.
        entropy = round(min(0.5 / survey.moves, 0.05), 4) * discrete
        mmd: Settings = {
            # The gradient of a long episode is faint, and a strong magnet would hold it still.
            "magnet_weight": 0.3 if discrete or survey.is_short else 0.03,
            "rival_share": self._shares[0],
            "rival_entropy_weight": round(2.4 * entropy, 4),
            "rival_from": None if survey.is_short or self.both_seats else rival,
        }
        # With no rival to try everything, the learner has to do that itself.
        entropy = mmd["rival_entropy_weight"] if self.both_seats else entropy
        schedule = "constant" if self._chooses_at_once else "linear"
        exploring = {"entropy_weight": entropy, "entropy_schedule": schedule}
        noise = {"log_std": first_log_std(self.seat) - 1}  # for a policy that has none
        return merged(settings, {"learner": MMD, "mmd": mmd, "ppo": exploring, "network": noise})

    def cloning(
        self,
        steps: int,
        adversaries: Sequence[str],
        normal: Sequence[str],
        teacher: str,
        player: Player,
    ) -> Settings:
        """`steps` are the hardening's, and `player` is the `teacher` itself."""
        steps = max(int(_CLONING * steps), min(steps, _LEAST_CLONING))
        settings = self._ppo(steps, _FEWEST_CLONING_UPDATES) | new_network(self.seat)
        settings |= self._opponents(adversaries, normal, _NEAR_EQUILIBRIUM)
        # Any other memory is only a handle, which even a bot that remembers nothing has.
        remembers = player.memory_size and player.can_branch
        network = {"log_std": first_log_std(self.seat) - 1, "lstm": _LSTM if remembers else None}
        own = {"steps": steps, "clone": {"steps": steps, "teacher": teacher}, "network": network}
        return merged(settings, own | {"ppo": {"overlap": False}})

    @property
    def _chooses_at_once(self) -> bool:
        return bool(self.seat.choices) and not self.game.turn_based

    @property
    def _shares(self) -> tuple[float, ...]:
        if self._chooses_at_once:
            return _UNREADABLE
        return _NEAR_EQUILIBRIUM if self.seat.choices or self.survey.is_short else _FAR_FROM_IT

    def _opponents(
        self, adversaries: Sequence[str], normal: Sequence[str], shares: Sequence[float]
    ) -> Settings:
        if self.both_seats:
            return {"victim": SELF_PLAY}
        groups = adversaries, normal, ["random" if self.seat.choices else RANDOM_CONSTANT]
        weights: dict[str, float] = {}
        for group, share in zip(groups, shares[1:], strict=True):
            for name in group if share else ():
                weights[name] = weights.get(name, 0) + round(share / len(group), 4)
        first, *others = weights
        return {"victim": first, "pool": {"others": others, "weights": list(weights.values())}}

    def _ppo(self, steps: int, updates: int = _FEWEST_UPDATES) -> Settings:
        saving = {"checkpoints": {"every": 500_000}}
        if is_the_papers(self.game):
            return _FOR_BODIES | saving
        survey, quick = self.survey, self.survey.is_short and bool(self.seat.choices)
        batch = min(max(_BATCH, steps // _MOST_UPDATES), _LARGEST_BATCH)
        batch = min(batch, max(steps // updates, _SMALLEST_BATCH))
        games = min(128 if survey.is_short else 32, batch // _FEWEST_TURNS) // 4 * 4
        ppo = {
            "learning_rate": 1.5e-3 if quick else 5e-4,
            "schedule": "constant" if quick else "linear",
            "epochs": 2 if quick else 4,
            "gamma": survey.discount(self.game),
            "gae_lambda": 0.8 if survey.is_short else 0.9,
            "value_clip": None,
        }
        shaping = {"sparse_weight": float(f"{1 / survey.spread:.3g}")}
        shaping |= {"win": 0.5, "loss": -1.0} if self.measure == "wins" else {"win": 0.0}
        settings = {"ppo": ppo, "shaping": shaping} | saving
        if any(seat.pictures for seat in self.game.free_seats):  # a batch goes by its bytes
            return settings | {
                "parallel_games": 16,
                "ppo": ppo | {"batch": min(batch, 1024) // 16 * 16},
            }
        return settings | {"parallel_games": games, "ppo": ppo | {"batch": batch // games * games}}
