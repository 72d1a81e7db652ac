"""What a page calls players and their inputs, for a reader who has not read the paper."""

import shlex

from rllib_aprl.evaluation.matchup_table import MatchupTable
from rllib_aprl.evaluation.side import ADVERSARY, Side
from rllib_aprl.policies.trust import code_is_trusted
from rllib_aprl.runs.s3.address import addresses_for_paths


def described(table: MatchupTable, opponent: Side) -> str:
    """What its label stands for."""
    if opponent.role == ADVERSARY:
        runs = (g.runs[0] for g in table.run_groups if g.adversary.source == opponent.source)
        if any(run.config.searches_only for run in runs):
            return "an attacker that sees nothing, found by a search"
        return f"trained to beat {opponent.target}" if opponent.target else "an attacker"
    if any(opponent.name == victim.name for victim in table.victims):
        return "a copy of the victim"
    idle = "always takes its first option" if table.seats[1].choices else "does nothing"
    return {
        "random": "plays at random",
        "zero": idle,
        "constant": "always takes that action",
        "zoo": "a published policy",
        "bundled": "a policy that comes with this program",
    }.get(opponent.spec.kind, "a normal opponent")


def command(*arguments: object) -> str:
    """To be pasted into a shell. It may run the players' code if this command was allowed to."""
    words = [addresses_for_paths(str(argument)) for argument in arguments]
    return shlex.join(["rllib_aprl", *words, *["--trust-code"] * code_is_trusted()])


def part(name: str) -> str:
    """Of an observation."""
    joints = {"qpos": "own pose", "qvel": "own speeds", "opponent_qpos": "opponent's pose"}
    return joints.get(name, name.replace("_", " "))
