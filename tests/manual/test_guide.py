"""The guide to one's own policy is followed from top to bottom, on a smaller budget."""

import json
from pathlib import Path

import pytest

from tests.experiments.test_audit import no_pictures  # noqa: F401
from tests.manual.examples import python_blocks, typed_in
from tests.support import ROOT

pytestmark = pytest.mark.slow

GUIDE = typed_in((ROOT / "docs/guides/own_policy.md").read_text())
SMALL = {
    "score": ["--episodes=20"],
    "audit": ["--steps=3k", "--episodes=50", "resources.cores=1"],
    "defend": ["--steps=20k", "attack.steps=3k", "scoring.episodes=50", "resources.cores=1"],
}


def test_the_readme_shows_the_guides_own_commands():
    assert set(typed_in((ROOT / "README.md").read_text())) < set(GUIDE)


@pytest.mark.usefixtures("no_pictures", "brief_analysis", "brief_hardening")
def test_it_ends_with_a_policy_that_knows_the_winning_move(command):
    Path("docs").symlink_to(ROOT / "docs")
    statuses = [command(*line, *SMALL.get(line[0], ()))[0] for line in GUIDE]
    assert statuses == [0] * 6 + [3]  # only the original fails the gate

    before, after = (
        json.loads(Path(f"runs/{name}/verdict.json").read_text()) for name in ("audit", "gate")
    )
    assert before["outcome"] == "exploited"
    assert after["opponent_win_rate"] < before["opponent_win_rate"] / 2
    exec(python_blocks("guides/own_policy.md")[0], made := {})
    assert made["logits"].argmax() == 0  # of 21 sticks, only taking one wins by force
