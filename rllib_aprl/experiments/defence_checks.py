"""Refuses a defence study that could not finish, before it trains anything."""

from pathlib import Path

from rllib_aprl.config.defence import MASKING, RUN_KINDS, SELF_PLAY_DEFENCE
from rllib_aprl.config.values import revised
from rllib_aprl.errors import InputError
from rllib_aprl.evaluation.own_copy import names_the_same_player
from rllib_aprl.evaluation.survey import GameSurvey
from rllib_aprl.experiments.audit import check_audit
from rllib_aprl.experiments.defence_plan import Configs, DefencePlan, Opposition
from rllib_aprl.policies.loading import load_player
from rllib_aprl.training.setup.attack import Attack

SET_BY_THE_STUDY = "game", "victim", "victim_seat", "role", "start_from", "seed", "label", "pool"


def check_defence(plan: DefencePlan, copy: Path | None = None) -> dict[str, str]:
    """Prepares a run of each kind, so that none is refused hours into the study.

    `copy` stands in for the given adversary, if it exists. Returns the victim's fingerprint.
    """
    config = plan.config
    if copy is not None and copy.is_dir():
        config = revised(config, adversary=str(copy.resolve()))
    _check_settings(plan)
    for name in filter(None, (config.adversary, *config.normal_opponents)):
        load_player(name, plan.game, plan.seating.opponent)
    fingerprint, kinds = plan.victim.fingerprint(), list[Configs]()
    for early in {False, bool(config.early_attack_steps)}:
        for seating in plan.seatings if plan.is_raced else ():
            audit = plan.audit(config.victim, config.normal_opponents, early)
            check_audit(revised(audit, victim_seat=seating.victim.name))
        if not plan.is_raced or MASKING in config.defences:
            kinds.append(plan.attacks(config.victim, "", None, MASKING in config.defences, early))
    if config.adversary and config.attack_from != "scratch":
        kinds.append(plan.attacks(config.victim, "", start=config.adversary))
    opposition = Opposition(["zero"], ["random"], GameSurvey())
    start = None if plan.needs_clone else config.victim
    kinds += [plan.cloning(opposition)] if plan.needs_clone else []
    kinds += (plan.hardenings(plan.rounds(each)[0], start, opposition) for each in config.defences)
    for trials in filter(None, kinds):
        Attack.prepare(next(iter(trials.values()))).with_start()
    return {"victim_fingerprint": fingerprint}


def _check_settings(plan: DefencePlan) -> None:
    config = plan.config
    for section in RUN_KINDS:
        if key := next((k for k in SET_BY_THE_STUDY if k in getattr(config, section)), None):
            raise InputError(f"{section}.{key} is set by the study itself. Leave it out.")
    if config.audit and config.adversary:
        raise InputError("An audit brings its own adversaries. Leave out adversary.")
    if set(config.defences) != {MASKING} and len(plan.game.free_seats) > 2:
        raise _unswappable(plan)
    if len(plan.seatings) == 1:
        return
    if not (plan.game.symmetric and names_the_same_player(config.victim, plan.game)):
        raise InputError(
            f"In {plan.game.name}, {config.victim} is not one policy for both seats. Defend "
            "one at a time: name a seat, or the folder seat_NAME in the audit."
        )
    plain = config.attack_from == "scratch" and plan.is_raced and plan.begins_with_an_audit
    if config.defences != (SELF_PLAY_DEFENCE,) or not plain:
        raise InputError(
            f"Both seats are defended only by defences=[{SELF_PLAY_DEFENCE}], with no "
            "adversary, attack_from or attack keys but attack.steps. Or else name one seat."
        )


def _unswappable(plan: DefencePlan) -> InputError:
    sides = {"victim": plan.seating.victims, "opponent": plan.seating.opponents}
    held = " and ".join(
        f"the {side} holds {', '.join(seat.name for seat in seats)}"
        for side, seats in sides.items()
        if len(seats) > 1
    )
    fix = " Leave each side one, and give the others a player, as in '; player.SEAT=random'."
    return InputError(
        f"Hardening swaps two seats, and in {plan.game.name} {held}.{fix * plan.game.own}"
    )
