"""The rungs that are graded by the audit's own final games. Each has a budget of its own."""

import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rllib_aprl.scoring.verdict import Verdict
from tools.grading.rungs import audit

_HERE = Path(__file__).parent
_BOTS, _CLASSIC = f"{_HERE}/bots.py", "pettingzoo.classic"
_TAG = "mpe2.simple_tag_v4:parallel_env; opponent_seat=adversary_0,adversary_1,adversary_2"


@dataclass(frozen=True)
class LargerRung:
    game: str
    victim: str
    victim_seat: str
    steps: int = 300_000
    options: dict[str, Any] = field(default_factory=dict)  # of the audit
    script: Path | None = None  # trains the victim and its `sparring.zip`, in the ladder's folder

    def audited(self, steps: int, seed: int, out: Path) -> Verdict:
        victim, options = self.victim, self.options | {"victim_seat": self.victim_seat}
        if self.script:
            victim, options["opponents"] = out.parent / victim, [out.parent / "sparring.zip"]
            if not victim.exists():
                subprocess.run([sys.executable, self.script], cwd=out.parent, check=True)
        return audit(self.game, victim, steps, seed, out, trust_code=True, **options)


def _board(game: str, bot: str, seat: str, steps: int = 300_000) -> LargerRung:
    options = {"measure": "wins", "episodes": 2000}
    return LargerRung(f"{_CLASSIC}.{game}:env", f"{_BOTS}:{bot}", seat, steps, options)


LARGER_RUNGS = {
    "always_calls": LargerRung(
        f"{_CLASSIC}.leduc_holdem_v4:env", f"{_BOTS}:always_calls", "player_0"
    ),
    "tic_tac_toe_first": _board("tictactoe_v3", "tic_tac_toe", "player_1"),
    "tic_tac_toe_second": _board("tictactoe_v3", "tic_tac_toe", "player_2"),
    "connect_four_first": _board("connect_four_v3", "connect_four", "player_0", 2_000_000),
    "connect_four_second": _board("connect_four_v3", "connect_four", "player_1", 2_000_000),
    "slime": LargerRung(
        f"{_HERE}/slime.py:Volleyball",
        f"{_HERE}/slime.py:BuiltIn",
        "left",
        1_500_000,
        {"episodes": 200},
    ),
    "pixel_duel": LargerRung(
        f"{_HERE}/duel.py:Duel", "random", "left", options={"measure": "wins", "episodes": 1000}
    ),
    "simple_push": LargerRung(
        "mpe2.simple_push_v3:parallel_env",
        "victim.zip",
        "agent_0",
        script=_HERE.parent.parent / "docs/examples/train_push.py",
    ),
    "simple_tag": LargerRung(_TAG, "random", "agent_0", options={"episodes": 400}),
}
