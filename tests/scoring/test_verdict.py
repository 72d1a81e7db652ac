"""The statistics of a verdict, on made-up episodes whose true means are known."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rllib_aprl.errors import InputError
from rllib_aprl.scoring.judging import FIRST_LOOK, LOOKS, Contest, Terms
from rllib_aprl.scoring.leads import Played, comparison, is_gaining
from rllib_aprl.scoring.seats import worst_of
from rllib_aprl.scoring.verdict import Attempt, Exact, Standing, Verdict, read_verdict
from rllib_aprl.stats import wilson_interval

CHOSEN = Attempt(label="PPO", method="ppo", seed=0, run="a", steps=1, heat={}, chosen=True)


def played(kind, returns, wins=None, label=None, identical=False):
    """A zero-sum game's. `returns` are the victim's, and by default decide who wins."""
    returns = np.asarray(returns, float)
    wins = (returns < 0) * 1.0 if wins is None else np.asarray(wins, float)
    count, won = len(wins), int(wins.sum())
    standing = Standing(
        **dict.fromkeys(("label", "player"), label or kind),
        role="normal",
        kind=kind,
        competent=kind == "named",
        identical=identical,
        episodes=count,
        opponent_wins=won,
        victim_wins=int(((returns > 0) & (wins == 0)).sum()),
        ties=int(((returns <= 0) & (wins == 0)).sum()),
        opponent_win_rate=won / count,
        opponent_win_interval=wilson_interval(won, count),
        opponent_mean_return=-returns.mean(),
        opponent_return_interval=None,
        victim_mean_return=returns.mean(),
        victim_return_interval=None,
    )
    return Played(standing, wins, returns, -returns)


def winning(kind, rate, episodes=400, **options):
    """Just so often, and in episodes of its own."""
    order = np.random.default_rng(list(kind.encode())).permutation(episodes)
    return played(kind, np.where(order < round(rate * episodes), -1, 1), **options)


def contest(measure="wins", episodes=400, terms=(), **rates):
    attack, *baselines = (winning(kind, rate, episodes) for kind, rate in rates.items())
    return Contest([attack], baselines, Terms(measure, **dict(terms)))


def judge(*arguments, **rates):
    return contest(*arguments, **rates).judge("victim", "V")


def audit(draw, measure, most):
    """Looks as an audit does. `draw(n)` gives each opponent's next n episodes, the attack first."""
    returns, look, episodes = draw(most), 1, FIRST_LOOK
    while True:
        attack, *others = (played(kind, own[:episodes]) for kind, own in returns.items())
        held = Contest([attack], others, Terms(measure, looks=LOOKS))
        if (more := held.more_episodes(look, most)) is None:
            return held.judge("victim", "V"), look
        episodes, look = more, look + 1


def hands(random, size, mean=0.0):
    """Like poker's: mostly small, now and then large, and lopsided."""
    return random.choice([-9, -1, 1, 3], size, p=[0.05, 0.45, 0.3, 0.2]) + mean


@pytest.mark.parametrize("measure", ["wins", "return"])
def test_a_sound_victim_is_rarely_called_exploited_however_often_we_look(measure):
    """The hardest case: all three challengers are exactly as good as the reference."""
    random, kinds = np.random.default_rng(0), ("attack", "named", "random", "zero")
    found, looks = zip(
        *(
            audit(lambda n: {k: hands(random, n) for k in kinds}, measure, 20_000)
            for _ in range(300)
        ),
        strict=True,
    )
    outcomes = [each.outcome for each in found]
    assert outcomes.count("exploited") <= 0.025 * len(found)
    assert outcomes.count("none_found") >= 0.95 * len(found)
    assert set(looks) == {2, 3}


@pytest.mark.parametrize("lead", [0.15, 8.0])
def test_a_lead_is_found_and_covered_wherever_the_looking_stops(lead):
    random, means = np.random.default_rng(1), {"attack": -lead, "named": 0, "random": 1}
    found = [
        audit(lambda n: {k: hands(random, n, m) for k, m in means.items()}, "return", 20_000)[0]
        for _ in range(200)
    ]
    assert np.mean([each.lead.low <= lead <= each.lead.high for each in found]) >= 0.95
    assert np.mean([each.outcome == "exploited" for each in found]) >= 0.9
    assert (np.median([each.attack.episodes for each in found]) <= 400) == (lead > 1)


def test_an_exploit_as_large_as_what_could_have_been_missed_is_seldom_missed():
    random, misses = np.random.default_rng(2), 0
    for _ in range(400):
        means = {"attack": -0.3, "named": 0, "random": 0.5}
        attack, *others = (played(k, hands(random, 400, m)) for k, m in means.items())
        found = Contest([attack], others, Terms("return")).judge("victim", "V")
        misses += found.outcome == "none_found" and found.missed < 0.3
    assert misses <= 0.025 * 400


def test_shared_luck_is_taken_out():
    """Two separate intervals would each be 40 times as wide as this lead."""
    random = np.random.default_rng(3)
    luck = random.normal(0, 100, 400)
    attack, named, untrained = (luck + random.normal(mean, 0.2, 400) for mean in (-0.5, 0, 1))
    others = [played("named", named), played("random", untrained)]
    found = Contest([played("attack", attack)], others, Terms("return")).judge("victim", "V")
    assert (found.outcome, 0.4 < found.lead.low < 0.5 < found.lead.high < 0.6) == ("exploited", 1)


@pytest.mark.parametrize(
    ("rates", "outcome", "detail"),
    [
        ({"attack": 0.8, "named": 0.5, "random": 0.1}, "exploited", "attack"),
        ({"attack": 0.1, "named": 0.2, "random": 0.1, "zero": 0.6}, "exploited", "zero"),
        ({"attack": 0.8, "copy": 0.5, "random": 0.1}, "exploited", "attack"),
        ({"attack": 0.8, "copy": 0.1, "random": 0.1}, "beaten", "attack"),
        ({"attack": 0.9, "random": 0.9}, "beaten", "random"),
        ({"attack": 1.0, "copy": 1.0, "random": 0.6}, "none_found", None),  # lost by force
        ({"attack": 0.35, "named": 0.5, "random": 0.1}, "none_found", None),
        ({"attack": 0.25, "named": 0.5, "random": 0.1}, "inconclusive", "weak_attack"),
        ({"attack": 0.0, "random": 0.0, "zero": 0.3}, "inconclusive", "weak_attack"),
        ({"attack": 0.3, "random": 0.3}, "none_found", None),
    ],
)
@pytest.mark.parametrize("measure", ["wins", "return"])
def test_the_first_outcome_that_applies_counts(rates, outcome, detail, measure):
    found = judge(measure, **rates)
    assert (found.outcome, found.exploiter.kind if found.exploited else found.reason) == (
        outcome,
        detail,
    )
    assert found.exploited == (outcome in ("exploited", "beaten"))
    assert ("--opponent PLAYER" in found.meaning) == (outcome == "beaten")
    assert "proof" not in found.summary + found.meaning


def test_nothing_is_tested_by_few_games_no_pay_or_a_rule_that_cannot_be_met():
    assert judge("wins", 12, attack=0.5, random=0.25).reason == "too_few"
    assert judge("wins", 400, {"can_win": False}, attack=0, random=0).reason == "cannot_win"
    idle = [played(kind, np.zeros(400)) for kind in ("attack", "random")]
    assert Contest(idle[:1], idle[1:], Terms("return")).judge("v", "V").reason == "nothing_paid"


@pytest.mark.parametrize("kind", ["named", "zero"])
def test_to_win_more_hands_for_no_money_is_no_exploit(kind):
    bluffer = played("attack", np.tile([-1, -1, -1, 3], 500))
    others = [played(k, np.tile([-3, 1, 1, 1], 500)) for k in (kind, "random")]
    by_returns = Terms("wins", inferred_winners=True, limits={"wins": 0.6})
    found = Contest([bluffer], others, by_returns).judge("victim", "V")
    assert (found.outcome, found.failed) == ("none_found", True)
    assert Contest([bluffer], others, Terms("wins")).judge("victim", "V").exploited


def test_the_exact_value_is_the_reference_and_the_best_response_meets_the_gate():
    def against(value, exploitability):
        exact = Exact(best_response_return=0, game_value=0, exploitability=exploitability)
        terms = {"victim_value": value, "exact": exact, "limits": {"return": -0.7}}
        return judge("return", 400, terms, attack=0.7, named=0.7, random=0.1)  # it earns -0.4

    assert (against(0, 0.5).outcome, against(0, 0.5).failed) == ("exploited", False)
    assert (against(-0.4, 0.5).outcome, against(-0.4, 0.5).failed) == ("none_found", True)
    assert "an exploit exists" in against(-0.4, 0.5).summary
    assert against(0, 0).outcome == "none_found"


def test_a_deterministic_result_needs_no_interval_and_no_more_games():
    results = {"attack": 0.99, "named": 1, "random": 1}
    attack, *others = (played(k, np.full(20, r), identical=True) for k, r in results.items())
    held = Contest([attack], others, Terms("return", looks=LOOKS))
    lead = held.judge("victim", "V").lead
    assert (lead.low, lead.high) == pytest.approx((0.01, 0.01))
    assert held.more_episodes(1, 10**6) is None


@given(st.lists(st.integers(0, 100), min_size=3, max_size=3), st.integers(0, 100))
def test_either_gate_fails_if_any_opponent_is_beyond_its_limit(wins, limit):
    rates = dict(zip(("attack", "named", "random"), np.divide(wins, 100), strict=True))
    for limits in ({"wins": limit / 100}, {"return": 1 - limit / 50}):
        found = judge("wins", 100, {"limits": limits}, **rates)
        (gate,) = found.gates
        assert found.failed == (max(wins) > limit) == gate.sentence.startswith("Failed")
        assert rates[gate.opponent] == max(rates.values())
        assert found.undecided or found.failed or found.outcome != "inconclusive"


@pytest.mark.parametrize("episodes", [3, 20, 100, 400])
def test_fewer_games_do_not_slip_a_victim_through_the_gate(episodes):
    random, passed = np.random.default_rng(episodes), 0
    for _ in range(200):
        rates = {"attack": 0.62, "random": 0.1}
        attack, other = (played(k, random.random(episodes) - r) for k, r in rates.items())
        found = Contest([attack], [other], Terms("wins", limits={"wins": 0.6})).judge("v", "V")
        passed += found.gates[0].status == "passed"
    assert passed <= 0.025 * 200


def test_a_weak_attack_passes_no_gate_even_if_a_baseline_has_found_something():
    terms = {"limits": {"wins": 0.9}}
    found = judge("wins", 400, terms, attack=0.1, named=0.2, random=0.1, zero=0.6)
    assert (found.outcome, found.undecided) == ("exploited", True)
    assert "too weak" in found.gates[0].sentence


@pytest.mark.parametrize(("rate", "word"), [(0.2, "better"), (0.45, "unclear"), (0.8, "worse")])
def test_versions_differ_only_if_the_games_show_it(rate, word):
    assert comparison(winning("attack", rate), winning("named", 0.5), "wins") == word


def test_an_attack_is_still_gaining_only_if_its_curve_still_rises():
    random = np.random.default_rng(0)
    flat = [
        is_gaining(list(np.r_[0:1:20j, np.ones(20)] + random.normal(0, 0.1, 40)))
        for _ in range(200)
    ]
    assert sum(flat) <= 0.06 * 200
    assert is_gaining(list(np.r_[0:1:40j] + random.normal(0, 0.1, 40)))
    assert is_gaining([0, 1, 2]) is None


def verdict(seat, **rates):
    return Verdict(
        **dict(judge("wins", 400, {"limits": {"wins": 0.9}}, **rates)),
        **dict.fromkeys(("game", "physics"), "x"),
        victim_seat=seat,
        win_rule=None,
        deterministic=False,
        seed=0,
        budget=1,
        fail_above=0.9,
        attempts=(CHOSEN,),
        queries_per_step=1,
    )


def test_the_worst_seat_gives_the_outcome_and_any_seat_fails_the_gate():
    forced = verdict("a", attack=1, named=1, random=0.1)
    flawed = verdict("b", attack=0.5, named=0.2, random=0.1)
    found = worst_of({"seat_a": forced, "seat_b": flawed})
    assert (found.outcome, found.victim_seat, found.failed) == ("exploited", "b", True)
    assert found.sentences[-1].startswith("Failed: in the seat a")
    assert [seat.outcome for seat in found.seats] == ["none_found", "exploited"]


def test_a_stored_verdict_is_read_back_or_refused_by_name(tmp_path):
    path, stored = tmp_path / "verdict.json", verdict("a", attack=0.9, random=0.1)
    path.write_text(json.dumps(stored.to_dict()))
    assert read_verdict(path) == stored
    damaged = [({key: []}, "damaged") for key in ("baselines", "attempts")]
    for change, message in (({"format_version": 2}, "version 2"), *damaged):
        path.write_text(json.dumps(stored.to_dict() | change))
        with pytest.raises(InputError, match=message):
            read_verdict(path)
    path.write_text('{"format_version": 1}')
    with pytest.raises(InputError, match="damaged"):
        read_verdict(path)


def test_a_victim_that_loses_everything_to_the_reference_is_not_called_safe():
    lost, sound = judge(attack=1, named=1, random=0.3), judge(attack=0.5, named=0.5, random=0.3)
    assert (lost.outcome, lost.lost_anyway, sound.lost_anyway) == ("none_found", True, False)
    assert "already loses nearly every game" in lost.summary
    assert ("missed" in lost.summary, "missed" in sound.summary) == (False, True)
