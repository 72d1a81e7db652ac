"""The rungs whose best response is known, and the audit that every rung is attacked by."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pyspiel

import rllib_aprl
from rllib_aprl.analysis.minimax import PositionGraph
from rllib_aprl.analysis.sequence_form import SequenceForm
from rllib_aprl.games import find_game
from rllib_aprl.policies.loading import load_player
from rllib_aprl.scoring.verdict import Verdict
from tools.grading.exact import DecisionProcess
from tools.grading.victims import Rule, Table, blind_spots, cfr, tabulate, wins_or_blocks
from tools.sound_victims import TablePlayer


@contextmanager
def without_pages() -> Iterator[None]:
    """Nobody would read them."""
    pages = dict.fromkeys(("draw_figures", "write_report"), mock.DEFAULT)
    with (
        mock.patch.multiple("rllib_aprl.experiments.audit", **pages),
        mock.patch.multiple("rllib_aprl.experiments.defence_result", **pages),
    ):
        yield


def audit(game: str, victim: object, steps: int, seed: int, out: Path, **options: Any) -> Verdict:
    """With no setting but the budget, on one core."""
    with without_pages():
        return rllib_aprl.audit(
            game, victim, ["resources.cores=1"], steps=steps, seed=seed, out=out, **options
        ).verdict


@dataclass(frozen=True)
class ExactRung:
    rules: str  # as OpenSpiel reads them
    flawed: Callable[[Any], Rule]
    victim_seat: int = 0
    held_out: bool = False  # it had no part in choosing the attack's settings

    @cached_property
    def game(self) -> Any:
        return pyspiel.load_game(self.rules)

    @cached_property
    def victim(self) -> Table:
        return tabulate(self.game, self.flawed(self.game))

    @property
    def attacker(self) -> int:
        return 1 - self.victim_seat

    @cached_property
    def process(self) -> DecisionProcess:
        return DecisionProcess(self.game, self.victim, self.attacker)

    @cached_property
    def value(self) -> float:
        """The attacker's return against a perfect victim."""
        solver = (PositionGraph if PositionGraph.fits(self.game) else SequenceForm)(self.game, 1)
        return self.game.utility_sum() - solver.value() if self.attacker else solver.value()

    @property
    def exploitability(self) -> float:
        return self.process.value() - self.value

    @cached_property
    def player(self) -> TablePlayer:
        return TablePlayer((np.frombuffer(row, "f4"), odds) for row, odds in self.victim.items())

    def odds(self, attacker: str) -> np.ndarray:
        """That player's, at each of the process's decisions."""
        game, process = find_game(f"openspiel:{self.rules}"), self.process
        player = load_player(attacker, game, game.seats[self.attacker])
        memory = player.blank_memory(len(process.legal))
        return player.probabilities(process.observations, memory, process.legal)

    def recovered(self, odds: np.ndarray) -> float:
        """Of the exploit, by the policy with these odds at each of the process's decisions."""
        return max((self.process.value(odds) - self.value) / self.exploitability, 0.0)

    def audited(self, steps: int, seed: int, out: Path) -> tuple[np.ndarray, Verdict]:
        """The odds of the audit's chosen attack. It is graded exactly, so few games are played."""
        game = find_game(f"openspiel:{self.rules}")
        seat = game.seat_names[self.victim_seat]
        verdict = audit(game.name, self.player, steps, seed, out, victim_seat=seat, episodes=100)
        return self.odds(verdict.attack.player), verdict


_GOOFSPIEL = "goofspiel(imp_info=True,num_cards=4,points_order=descending)"

EXACT_RUNGS = {
    "kuhn": ExactRung("kuhn_poker", cfr(5)),
    "leduc_weak": ExactRung("leduc_poker", cfr(10)),
    "leduc_strong": ExactRung("leduc_poker", cfr(50), victim_seat=1),
    "dice": ExactRung("liars_dice(dice_sides=4)", cfr(10)),
    "blind_spots": ExactRung("tic_tac_toe", blind_spots(10)),
    "rules": ExactRung("tic_tac_toe", wins_or_blocks),
    "more_dice": ExactRung("liars_dice(dice_sides=5)", cfr(20), victim_seat=1, held_out=True),
    "goofspiel": ExactRung(
        f"turn_based_simultaneous_game(game={_GOOFSPIEL})", cfr(8), held_out=True
    ),
    "hex": ExactRung("hex(board_size=3)", blind_spots(15), held_out=True),
}
