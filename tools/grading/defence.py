"""Hardens a rung's victim, as a black box, and grades the result and its audit exactly."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import rllib_aprl
from rllib_aprl.games import find_game
from rllib_aprl.games.own.adapters.openspiel import tensor
from rllib_aprl.policies.loading import load_player
from tools.grading.rungs import ExactRung, without_pages
from tools.grading.victims import Rule

DEFENCES = "self_play", "dual", "population"
_ROUNDS = 4  # of `population`, which share the steps
_AUDIT = 300_000


def defended(rung: ExactRung, defence: str, steps: int, seed: int, out: Path) -> dict[str, Any]:
    """As a user would: the default audit, and then `defend` on its folder."""
    game, player = find_game(f"openspiel:{rung.rules}"), rung.player
    seat, settings = game.seats[rung.victim_seat], ["resources.cores=1", f"defences=[{defence}]"]
    if defence == "population":
        settings += [f"rounds={_ROUNDS}", f"hardening.steps={steps // _ROUNDS}"]
        settings += [f"early_attack_steps={_AUDIT // 3}"]
    with without_pages():
        options = {"victim_seat": seat.name, "seed": seed, "out": out / "audit"}
        rllib_aprl.audit(game.name, player, settings[:1], **options)
        study = rllib_aprl.defend(out / "audit", None, settings, steps=steps, out=out / "defence")
    hardened, (result,) = load_player(str(study.policy), game, seat), study.result.seats

    def as_a_rule(rules: Any) -> Rule:
        def rule(state: Any) -> dict[int, float]:
            row = tensor(rules, state, state.current_player())[None]
            legal = np.array([state.legal_actions_mask()], bool)
            return dict(enumerate(hardened.probabilities(row, hardened.blank_memory(1), legal)[0]))

        return rule

    after = replace(rung, flawed=as_a_rule)
    return {
        "before": rung.exploitability,
        "after": after.exploitability,
        "reported": result.after.exploitability,
        "recovered": round(100 * after.recovered(after.odds(result.after.new_adversary.player)), 1),
        "outcome": study.result.outcome,
        "verdict": result.after.outcome,
        "clone": study.result.agreement.clone,
        "itself": study.result.agreement.itself,
    }
