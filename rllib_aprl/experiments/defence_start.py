"""The config of a defence that is named only by an audit, or by a game and a victim."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rllib_aprl.config import load_config
from rllib_aprl.config.audit import ALL_SEATS
from rllib_aprl.config.defence import SELF_PLAY_DEFENCE, DefenceConfig
from rllib_aprl.config.loading import overridden_keys
from rllib_aprl.config.values import as_overrides
from rllib_aprl.errors import InputError
from rllib_aprl.evaluation.stored_names import check_stored, load_guarded_config
from rllib_aprl.evaluation.target_names import game_or_folder, names_a_folder
from rllib_aprl.experiments.audit_plan import default_recipe
from rllib_aprl.games import Game, find_game
from rllib_aprl.runs import is_run
from rllib_aprl.runs.s3.address import is_on_s3
from rllib_aprl.runs.s3.session import readable
from rllib_aprl.runs.studies import AuditFolder, DefenceFolder
from rllib_aprl.scoring.verdict import Verdict, read_verdict

_LEAST_STEPS = 2_400_000
# A hardened policy's flaws are smaller than the original's, and so take longer to find.
_STEPS_PER_ATTACK_STEP = 3
_FROM_THE_AUDIT = {
    "game": "game",
    "victim": "victim",
    "victim_seat": "seat",
    "measure": "measure",
    "deterministic_victim": "choice of --deterministic",
    "adversary": "adversaries",
}


def defence_config(
    target: str, overrides: Sequence[str], config: str | Path | None = None
) -> DefenceConfig:
    """`target` is an audit's folder or a game. Without a `config`, the defence is the default."""
    typed = overridden_keys(overrides)
    path = Path(readable(target) if is_on_s3(target) else target).expanduser()
    found = path if names_a_folder(str(path)) or is_on_s3(target) else game_or_folder(target)
    if "victim" in typed and not (isinstance(found, Game) or AuditFolder(found).begun):
        found = game_or_folder(target, players_given=True)  # a run may be called after its game
    settings: dict[str, Any]
    if isinstance(found, Game):
        if "victim" not in typed:
            raise InputError(f"Name the policy to harden: rllib_aprl defend {target} --victim P")
        settings, budget = {"game": target}, 0
    else:
        settings, budget = _of_an_audit(AuditFolder(found), typed)
    if config is None:
        settings = {"defences": [SELF_PLAY_DEFENCE], "rounds": 1} | settings
    given = as_overrides(**settings)

    def loaded(*more: str) -> DefenceConfig:
        return load_guarded_config(config or "defend", [*more, *given, *overrides], DefenceConfig)

    if config is not None:
        return loaded()
    usual = max(budget, load_config(default_recipe(find_game(loaded().game))).steps)
    length = f"steps={max(_LEAST_STEPS, _STEPS_PER_ATTACK_STEP * usual)}"
    attack = max(usual, loaded(length).steps // _STEPS_PER_ATTACK_STEP)
    return loaded(length, f"attack.steps={attack}")


def finished_verdict(audit: AuditFolder) -> Verdict:
    if DefenceFolder(audit.path).begun:
        raise InputError(
            f"{audit.path} is a defence, not an audit. To give it another round: rllib_aprl defend "
            f"--out {audit.path} --resume rounds=N"
        )
    if not audit.begun:
        hint = "To harden a policy: rllib_aprl defend GAME --victim P"
        if is_run(audit.path):
            hint = "It is a run: give it as adversary=RUN, after a game and --victim."
        problem = "holds no audit" if audit.path.exists() else "does not exist"
        raise InputError(f"{audit.path} {problem}. {hint}")
    if (verdict := read_verdict(audit.results.verdict)) is None:
        raise InputError(
            f"{audit.path} has no verdict yet. Finish it: rllib_aprl audit --out {audit.path} "
            "--resume"
        )
    return verdict


def _of_an_audit(audit: AuditFolder, typed: Sequence[str]) -> tuple[dict[str, Any], int]:
    """The settings that it gives, and its budget."""
    verdict = finished_verdict(audit)
    if key := next((key for key in _FROM_THE_AUDIT if key in typed), None):
        raise InputError(
            f"The audit gives the {_FROM_THE_AUDIT[key]}. Leave that out, or name a game and "
            "--victim in place of the audit."
        )
    check_stored(config := audit.config(), audit.path)
    settings = {
        "audit": str(audit.path.resolve()),
        "game": config.game,
        "victim": config.victim,
        "victim_seat": ALL_SEATS if verdict.seats else verdict.victim_seat,
        "deterministic_victim": config.deterministic_victim,
        "measure": verdict.measure,
        "physics": config.physics,
        "seed": config.seed,
    }
    return settings, verdict.budget
