"""How a defence is judged, from results that are made up."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rllib_aprl.scoring.defences import Resistance
from rllib_aprl.scoring.hardening import SeatHardening, best_defence, judged
from rllib_aprl.scoring.verdict import Standing


def standing(earns, wins=50):
    return Standing(
        **{"label": "X", "player": "x", "role": "normal", "kind": "named", "episodes": 100},
        **{"opponent_wins": wins, "victim_wins": 100 - wins, "ties": 0},
        opponent_win_rate=wins / 100,
        opponent_win_interval=(0.4, 0.6),
        opponent_mean_return=-earns,
        opponent_return_interval=None,
        victim_mean_return=earns,
        victim_return_interval=(earns - 0.1, earns + 0.1),
    )


def resistance(earns=-1.0, change="unclear", exact=None, normal=0.5, **others):
    """The game's value is 0."""
    known = {"defence": "d", "victim": "v", "label": "V", "masked": False, "victim_seat": "s"}
    known |= dict.fromkeys(("old_adversary", "new_adversary", "strongest"), standing(earns))
    known |= {"measure": "return", "normal": [standing(normal)], "changes": {"strongest": change}}
    known |= {"exploitability": exact, "worst_return": None if exact is None else -exact}
    known |= {"lost_skill": False, "attack_runs": 1, "attack_steps": 1000, "half_exploit": 0.5}
    known["usual_loss"] = 0
    known |= {"steps_needed": None, "outcome": "exploited", "verdict": "Exploited.", "gates": []}
    return Resistance(**known | others)


def result(*pairs, rounds=1):
    return judged([SeatHardening(before=a, after=b) for a, b in pairs], None, None, [], rounds)


@pytest.mark.parametrize(
    ("before", "after", "outcome"),
    [
        ({}, {"change": "better", "earns": -0.8}, "hardened"),
        ({}, {"change": "unclear"}, "no_better"),
        ({}, {"change": "better", "earns": -0.95}, "no_better"),
        ({}, {"change": "worse", "outcome": "inconclusive"}, "no_better"),
        ({}, {"change": "better", "earns": 0, "outcome": "inconclusive"}, "untested"),
        ({}, {"change": "better", "lost_skill": True}, "lost_skill"),
        # A weak attack flatters it, but the exact answer does not.
        ({"exact": 1.0}, {"change": "better", "exact": 1.2}, "no_better"),
        ({"exact": 1.0}, {"change": "better", "exact": 0.98}, "no_better"),
        ({}, {"change": "better", "exact": 0.95}, "no_better"),
        ({}, {"change": "unclear", "exact": 0.8}, "hardened"),
        ({"exact": 1.0}, {"exact": 0.2, "outcome": "inconclusive"}, "hardened"),
        ({"exact": 0.0}, {"exact": 0.0}, "no_better"),
    ],
)
def test_the_first_words_say_how_it_came_out(before, after, outcome):
    found = result((resistance(**before), resistance(**after)))
    assert found.outcome == outcome
    assert found.sentences[0].startswith("Hardened.") == (outcome == "hardened")
    still = outcome == "hardened" and "outcome" not in after
    assert ("still finds an exploit. To close more" in found.sentences[0]) == still


@pytest.mark.parametrize(("had", "offered"), [(1, ["2"]), (3, ["4"]), (None, [])])
def test_a_round_that_it_offers_is_one_more(had, offered):
    found = result((resistance(), resistance(-0.8, "better")), rounds=had)
    assert re.findall(r"--resume rounds=(\d+)", found.sentences[0]) == offered


def test_lost_skill_leads_with_what_was_lost():
    found = result((resistance(), resistance(-0.2, "better", normal=-0.25, lost_skill=True)))
    assert found.sentences[0].startswith("Skill was lost. Against the opponent X it earns -0.25")


@given(st.lists(st.sampled_from(["better", "unclear", "worse"]), min_size=2, max_size=2))
def test_a_gain_in_one_seat_never_hides_a_loss_in_the_other(changes):
    found = result(
        *(
            (resistance(), resistance(-0.5 if change == "better" else -1.1, change))
            for change in changes
        )
    )
    assert (found.outcome == "hardened") == ("better" in changes and "worse" not in changes)


def test_the_best_defence_has_a_policy_kept_its_skill_and_met_a_full_attack():
    rows = [
        resistance(),
        resistance(-0.1, "better", masked=True),
        resistance(-0.2, "better", attack_steps=300),
        resistance(-0.3, "better", lost_skill=True),
        resistance(-0.5, "better"),
        resistance(-0.4, "better"),
    ]
    assert best_defence([rows]) == 5
    assert best_defence([rows[:2]]) is None
