"""What the page of a defence study suggests doing next."""

from pathlib import Path

from rllib_aprl.policies.exported import ORIGIN_FOLDER
from rllib_aprl.report.words import command
from rllib_aprl.runs.job_folder import CONFIG_FILE
from rllib_aprl.runs.studies import DefenceFolder
from rllib_aprl.scoring.hardening import Hardening

_MORE = 4  # times the steps, in a command that asks for more


def after_hardening(result: Hardening, folder: Path) -> list[tuple[str, str]]:
    """Each is a reason and its command."""
    study, steps = DefenceFolder(folder), []
    if result.outcome != "no_better":
        if (study.policy / ORIGIN_FOLDER).is_dir():
            reason = "Write it as the Stable-Baselines3 model that it came from"
            steps.append((reason, command("export", study.policy, "--out", "hardened.zip")))
        steps.append(
            ("Write it as ONNX", command("export", study.policy, "--out", "hardened.onnx"))
        )
    if result.outcome == "no_better":
        anew = "defend", "--config", folder / CONFIG_FILE, "--steps", _MORE * study.config().steps
        steps.append((f"Harden it for {_MORE} times as long", command(*anew)))
    if result.audit:
        budget = _MORE * result.seats[0].after.attack_steps
        longer = "audit", "--config", folder / result.audit / CONFIG_FILE, "--steps", budget
        policy = "--victim", study.policy  # the study may have moved
        steps.append((f"Attack it for {_MORE} times as long", command(*longer, *policy)))
    if "round" in result.defence and any(s.after.outcome != "none_found" for s in result.seats):
        again = "defend", "--out", folder, "--resume", f"rounds={study.config().rounds + 1}"
        steps.append(("Harden it further, against the new attacker too", command(*again)))
    return steps
