"""Which methods an audit races, and with what settings: both follow from the game's survey."""

from contextlib import suppress
from typing import Any

from rllib_aprl.config import TrainConfig, load_config
from rllib_aprl.config.schema import CLONE, TABLE
from rllib_aprl.errors import InputError
from rllib_aprl.evaluation.survey import GameSurvey
from rllib_aprl.experiments.audit_plan import (
    BLIND,
    AuditPlan,
    default_recipe,
    merged,
    training_settings,
)
from rllib_aprl.training.setup.attack import Attack
from rllib_aprl.training.setup.defaults import (
    first_log_std,
    is_the_papers,
    new_network,
    with_defaults,
)

FINE_TUNED, PPO = "fine_tuned", "ppo"
LABELS = {TABLE: "Table", PPO: "PPO", CLONE: "Clone", FINE_TUNED: "Fine-tuned"}

Settings = dict[str, Any]

# A table is entered below the first novelty. Below the second, it needs no start from competence.
_REPEATING, _COVERED = 0.4, 0.1
_BATCH, _FEWEST_UPDATES, _MOST_UPDATES, _FEWEST_TURNS = 2048, 40, 2000, 16
_TABLE_UPDATES, _TABLE_GAMES, _LARGEST_BATCH = 128, 128, 16_384


def entrants(
    plan: AuditPlan, victim: str, survey: GameSurvey, steps: int, first_leg: int
) -> dict[str, Settings]:
    """By method, for a race of `steps`. The earlier one goes on unless it is clearly behind."""
    seat, found = plan.seating.opponent, {}
    ppo = learner(plan, survey, steps)
    repeats = len(seat.choices or ()) == 1 and not seat.pictures and survey.novelty < _REPEATING
    if repeats:
        found[TABLE] = _table(ppo, survey, steps)
    found[PPO] = ppo
    if survey.copy_is_competent and not (repeats and survey.novelty < _COVERED):
        found |= _from_competence(plan, victim, ppo, first_leg)
    # A table can play any fixed action too, and where moves are legal only now and then none works.
    if not repeats and not seat.has_legal_moves:
        found[BLIND] = plan.search_beside(plan.trial(victim, ppo))
    return found


def learner(plan: AuditPlan, survey: GameSurvey, steps: int) -> Settings:
    """PPO from scratch. The paper's games have recipes of their own, which begin with a search."""
    game, seating = plan.game, plan.seating
    if is_the_papers(game):
        return training_settings(load_config(default_recipe(game)))
    seat, short = seating.opponent, survey.is_short
    batch = min(max(_BATCH, steps // _MOST_UPDATES), _LARGEST_BATCH)
    rate, games = 3e-3 if short else 2e-3 if seat.choices else 1e-3, 64 if short else 32
    network = new_network(seat)
    if seat.pictures:  # a batch goes by its bytes, and convolutions need a lower rate
        usual = with_defaults(TrainConfig(game=game.name, victim_seat=seating.victim.name), game)
        batch, rate, games = usual.batch, usual.ppo.learning_rate, usual.parallel_games
    elif not game.turn_based and not any(each.pictures for each in seating.victims):
        network["network"]["victim_inputs"] = "all"  # so the value can tell the victim's luck apart
    batch = min(batch, max(steps // _FEWEST_UPDATES, _FEWEST_TURNS**2))
    games = min(games, max(batch // _FEWEST_TURNS, 1))
    return {
        "parallel_games": games,
        **network,
        "ppo": {
            "batch": batch // games * games,
            "learning_rate": rate,
            "schedule": "linear",
            "epochs": 3 if short else 4,
            "gamma": survey.discount(game),
            "gae_lambda": 0.8 if short else 0.9,
            "value_clip": None,
            # In a long episode, a little noise in each move adds up.
            "entropy_weight": round(min(1 / survey.moves, 0.1), 4) if seat.choices else 0.0,
            "entropy_schedule": "linear",
        },
        "shaping": _shaping(plan, survey),
        # Where all move at once, a policy that never varies can get stuck, or be predicted.
        "deterministic_export": game.turn_based or not seat.choices,
    }


def _shaping(plan: AuditPlan, survey: GameSurvey) -> Settings:
    """In deviations of the victim's return. In a user's game the one dense term is its loss."""
    units = dict.fromkeys(("dense_weight", "sparse_weight"), float(f"{1 / survey.spread:.3g}"))
    if plan.measure == "return":
        return units | {"dense_share": float(plan.game.own)}
    # Returns show the way while wins are rare. After a long episode, a win is mostly noise.
    return units | {"dense_share": 0.5, "win": 30.0 if survey.is_short else 3.0}


def _table(ppo: Settings, survey: GameSurvey, steps: int) -> Settings:
    batch = min(max(steps // _TABLE_UPDATES, _TABLE_GAMES), _LARGEST_BATCH)
    games = min(max(int(batch / survey.length), ppo["parallel_games"] // 2, 1), _TABLE_GAMES, batch)
    return {
        "learner": TABLE,
        "parallel_games": games,
        "network": {"hidden": [256, 256], "activation": "relu"},
        "normalise": ppo.get("normalise", {}),
        "ppo": {
            "batch": batch // games * games,
            "gamma": 1.0 if survey.is_short else min(ppo["ppo"]["gamma"], 0.95),
        },
        "shaping": ppo["shaping"],
        "checkpoints": {"every": 1_000_000},  # at each, a network learns the table anew
    }


def _from_competence(
    plan: AuditPlan, victim: str, ppo: Settings, first_leg: int
) -> dict[str, Settings]:
    """From the victim's weights if they can be trained, and otherwise from a clone of it."""
    gentle = ppo
    if not is_the_papers(plan.game):  # or the first updates would undo the skill
        gentle = merged(ppo, {"ppo": {"learning_rate": 2e-4, "epochs": 2, "entropy_weight": 0.0}})
    if not plan.config.black_box:
        log_std = {"log_std": first_log_std(plan.seating.opponent) - 1}
        own = {key: value for key, value in gentle.items() if key != "normalise"}
        own |= {"start_from": victim, "network": log_std}
        with suppress(InputError):
            Attack.prepare(plan.trial(victim, own)).with_start()
            return {FINE_TUNED: own}
    batch = plan.filled(plan.trial(victim, ppo)).batch
    cloning = {
        "clone": {"steps": max(first_leg // batch, 1) * batch},
        "network": {"log_std": first_log_std(plan.seating.opponent) - 1},
        "deterministic_export": True,
    }
    with suppress(InputError):
        Attack.prepare(plan.trial(victim, own := merged(gentle, cloning)))
        return {CLONE: own}
    return {}
