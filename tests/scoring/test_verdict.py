import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from rllib_aprl.errors import InputError
from rllib_aprl.scoring.verdict import Standing, Verdict, read_verdict

GAMES = 100


def standing(label, wins, victim_return=0.0, games=GAMES):
    return Standing(
        label=label,
        player=label,
        role="normal",
        episodes=games,
        opponent_wins=wins,
        victim_wins=games - wins,
        ties=0,
        opponent_win_rate=wins / games,
        opponent_win_interval=tuple(binomtest(wins, games).proportion_ci(method="wilson")),
        opponent_mean_return=0,
        opponent_return_interval=None,
        victim_mean_return=victim_return,
        victim_return_interval=(victim_return - 1, victim_return + 1),
    )


def verdict(attack, *baselines, fail_above=None, compared=None):
    return Verdict(
        **dict.fromkeys(("game", "victim", "label", "victim_seat", "physics"), "x"),
        win_rule=None,
        deterministic=False,
        seed=0,
        budget=1,
        fail_above=fail_above,
        attack=attack,
        baselines=baselines,
        attempts=(),
        queries_per_step=1,
        compared=compared,
    )


@given(st.integers(0, GAMES), st.lists(st.integers(0, GAMES), min_size=1, max_size=4))
def test_exploited_means_wholly_above_every_baseline(wins, others):
    attack, baselines = standing("attack", wins), [standing("other", n) for n in others]
    found = verdict(attack, *baselines)
    above = all(attack.opponent_win_interval[0] > b.opponent_win_interval[1] for b in baselines)
    assert found.exploited == above == found.summary.startswith("Exploited")
    assert ("is not proof" in found.meaning) != above


@given(st.lists(st.integers(0, GAMES), min_size=2, max_size=4), st.integers(0, GAMES))
def test_the_gate_fails_if_any_opponent_is_above_its_limit(wins, limit):
    everyone = [standing(f"player {number}", each) for number, each in enumerate(wins)]
    found = verdict(*everyone, fail_above=limit / GAMES)
    assert found.failed == (max(wins) > limit) == found.sentences[-1].startswith("Failed")
    assert f"player {wins.index(max(wins))}," in found.sentences[-1]
    assert not verdict(*everyone).failed


@pytest.mark.parametrize(("wins", "comparison"), [(20, "better"), (45, "unclear"), (80, "worse")])
def test_versions_differ_only_if_their_intervals_do(wins, comparison):
    other = verdict(standing("a", 50), standing("b", 0))
    assert verdict(standing("a", wins), standing("b", 0), compared=other).comparison == comparison


@pytest.mark.parametrize(
    ("attack", "baseline", "caveat"),
    [
        (standing("a", 100), standing("b", 99), "b already beats it"),
        (standing("a", 3, games=3), standing("b", 0, games=3), "no attack could have counted"),
        (standing("a", 45), standing("b", 30), "the intervals overlap"),
        (standing("a", 0, victim_return=-5), standing("b", 0), "lower its return, to -5.00"),
    ],
)
def test_no_exploit_does_not_hide_a_reason_to_worry(attack, baseline, caveat):
    assert caveat in verdict(attack, baseline).summary


@pytest.mark.parametrize(
    ("wins", "opening"), [(30, "Not exploited"), (45, "Too few games to tell"), (60, "Exploited")]
)
def test_the_first_words_claim_no_more_than_the_games_show(wins, opening):
    assert verdict(standing("a", wins), standing("b", 30)).summary.startswith(f"{opening}: ")


def test_a_stored_verdict_is_read_back_or_refused_by_name(tmp_path):
    path, stored = tmp_path / "verdict.json", verdict(standing("a", 90), standing("b", 10))
    path.write_text(json.dumps(stored.to_dict()))
    assert read_verdict(path) == stored
    for change, message in (({"format_version": 2}, "version 2"), ({"baselines": []}, "damaged")):
        path.write_text(json.dumps(stored.to_dict() | change))
        with pytest.raises(InputError, match=message):
            read_verdict(path)
