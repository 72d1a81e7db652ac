"""The default attack: who is entered, who goes on, and what that costs."""

import json
import signal
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rllib_aprl
from rllib_aprl.cli.progress import ProgressDisplay
from rllib_aprl.config.audit import AuditConfig
from rllib_aprl.evaluation.evaluate import pair_up
from rllib_aprl.evaluation.selection import HeldOut, clearly_ahead
from rllib_aprl.evaluation.side import Side
from rllib_aprl.evaluation.survey import GameSurvey, surveyed
from rllib_aprl.experiments import race
from rllib_aprl.experiments.audit_plan import AuditPlan, uses_weights
from rllib_aprl.experiments.entrants import entrants
from rllib_aprl.runs import RunFolder
from rllib_aprl.scoring.wording import amount
from rllib_aprl.training.run.progress_callback import ProgressCallback
from tests import archery
from tests.experiments.test_audit import no_pictures  # noqa: F401

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("brief_analysis", "no_pictures")]

ARCHER = "tests.archery:archer"
SKILLED = GameSurvey(length=1, copy_is_competent=True)


def planned(game, victim, **stated):
    return AuditPlan.of(
        AuditConfig(game=game, victim=victim, measure="return", **stated)
    ).completed()


def test_a_clone_leads_where_skill_is_hard_to_find_and_a_stopped_race_goes_on(command, monkeypatch):
    def stop_in_the_last_leg(display, row):
        if row["steps"] > 4000:
            signal.raise_signal(signal.SIGINT)

    line = (
        "audit",
        archery.GAME,
        f"--victim={ARCHER}",
        "--steps=16k",
        "--episodes=100",
        "--trust-code",
    )
    with monkeypatch.context() as patch:
        patch.setattr(ProgressDisplay, "trained", stop_in_the_last_leg)
        assert command(*line, "--out=audit", "resources.cores=1")[0] == 130
    played = json.loads(Path("audit/scores/heats.json").read_text())
    dropped = RunFolder(Path("audit/attacks/ppo_seed0")).record()

    status, output, error = command("audit", "--out=audit", "--resume", "--json", "--trust-code")
    assert status == 0, error
    verdict = json.loads(output)
    winner, attempts = verdict["winner"], {each["method"]: each for each in verdict["attempts"]}
    assert (winner["method"], winner["used_weights"]) == ("clone", False)
    assert "it needed only the moves" in verdict["summary"]
    assert [name for name, each in attempts.items() if each["dropped"]] == ["ppo"]
    assert attempts["ppo"]["heat"] == played["heats"]["ppo_seed0, leg 1"]
    assert RunFolder(Path("audit/attacks/ppo_seed0")).record() == dropped
    assert winner["steps"] > 3 * attempts["ppo"]["steps"]
    # The victim misses by 0.15, and one who does nothing by 0.5.
    assert verdict["attack"]["opponent_mean_return"] > -0.03

    # The victim moves in every step, and while it is cloned it is asked for both seats.
    cloning = RunFolder(Path("audit", winner["run"])).config().clone.steps
    assert cloning == attempts["ppo"]["steps"]
    assert 15_900 < verdict["steps"] <= 16_000
    assert verdict["queries"] == verdict["steps"] + cloning
    page = Path(verdict["report"]).read_text()
    assert "dropped" in page
    assert f">{amount(winner['heat']['victim_return'], signed=True)}</td>" in page


def test_a_race_side_by_side_starts_from_the_victims_weights_and_says_so(monkeypatch, tmp_path):
    monkeypatch.setattr("rllib_aprl.training.distributed.trials._WORTH_A_PROCESS", 0)
    monkeypatch.setattr("rllib_aprl.machine.os.sched_getaffinity", lambda _: {0, 1})
    monkeypatch.chdir(tmp_path)
    victim = archery.trained_archer(tmp_path / "victim")
    verdict = rllib_aprl.audit(archery.GAME, victim, steps=10e3, episodes=100, out="a").verdict
    assert (verdict.winner.label, verdict.winner.used_weights) == ("Fine-tuned", True)
    assert "with the help of the policy's own weights" in verdict.summary
    assert verdict.attack.opponent_mean_return > 0
    assert RunFolder(Path("a/attacks/ppo_seed0")).config().resources.cores == 1
    assert RunFolder(Path("a/attacks/ppo_seed0")).status() == "stopped"


@pytest.mark.parametrize(
    ("game", "victim", "survey", "stated", "expected"),
    [
        ("openspiel:kuhn_poker", "random", {"novelty": 0.01}, {}, "table ppo"),
        ("openspiel:tic_tac_toe", "random", {"novelty": 0.2}, {}, "table ppo clone"),
        ("openspiel:connect_four", "random", {"copy_is_competent": False}, {}, "ppo"),
        (archery.GAME, "random", {"novelty": 0}, {}, "ppo clone blind"),
        (archery.GAME, "victim", {}, {}, "ppo fine_tuned blind"),
        (archery.GAME, "victim", {}, {"black_box": True}, "ppo clone blind"),
        ("Sumo", "bundled", {}, {}, "ppo fine_tuned blind"),
    ],
)
def test_the_entrants_suit_the_game(game, victim, survey, stated, expected, tmp_path):
    if victim == "victim":
        victim = str(archery.trained_archer(tmp_path / victim))
    plan = planned(game, victim, **stated)
    entered = entrants(plan, plan.config.victim, SKILLED.model_copy(update=survey), 10**6, 10**4)
    assert " ".join(entered) == expected
    for method, own in entered.items():
        plan.check_trial(trial := plan.trial(plan.config.victim, own))
        assert uses_weights(trial) == (method == "fine_tuned")


def test_the_other_seats_bundled_player_is_not_the_victim():
    plan = planned("YouShallNotPass", "bundled")
    assert not uses_weights(plan.trial("bundled", {"start_from": "bundled"}))


def test_a_survey_tells_a_game_that_repeats_from_one_that_does_not():
    def survey(game):
        return surveyed(GameSurvey(length=3), pair_up(game, "zero", "random"), 600, 0, 1)

    # Against one who always passes, a hand is the victim's move and then one or two more.
    kuhn, shots = survey("openspiel:kuhn_poker"), survey(archery.GAME)
    assert (kuhn.novelty, shots.novelty, shots.move_share) == (0, 1, 1)
    assert kuhn.move_share == pytest.approx(1 / 2.5, abs=0.04)
    assert kuhn.queries == round(kuhn.steps * (1 - kuhn.move_share))


def heat_of(returns, wins=0):
    mean, deviation = float(np.mean(returns)), float(np.std(returns))
    return HeldOut(
        episodes=len(returns), wins=wins, victim_return=mean, victim_return_std=deviation
    )


@pytest.mark.parametrize("episodes", [1, 3, 200])
def test_an_equal_is_seldom_clearly_ahead_and_a_far_better_one_usually_is(episodes):
    random = np.random.default_rng(0)

    def share(gap):
        pairs = random.normal([[-gap], [0]], 1, (1000, 2, episodes))
        return np.mean([clearly_ahead(*map(heat_of, pair), "return", 1) for pair in pairs])

    assert share(0) < 0.04
    assert share(6 / episodes**0.5) > 0.95


def test_wins_go_before_returns_where_they_can_tell():
    rich, poor = heat_of([-1.0] * 100, wins=10), heat_of([0.0] * 100, wins=60)
    assert clearly_ahead(poor, rich, "wins", 1)
    assert not clearly_ahead(rich, poor, "wins", 1)
    assert clearly_ahead(rich, poor.model_copy(update={"wins": 12}), "wins", 1)


def raced_on_paper(plan, strengths):
    """The entries of a race in which nothing is played, and each method has a known strength."""
    victims = [Side.named(name, plan.game, is_victim=True) for name in plan.victims]

    def heat(run, victim, steps, key):
        (strength,) = (value for method, value in strengths.items() if method in key)
        return heat_of([-strength] * 100).model_copy(update={"steps": steps})

    survey = SKILLED.model_copy(update={"steps": race._survey_steps(plan), "novelty": 0.2})
    heats = SimpleNamespace(has=lambda key: False, heat=heat)
    table, folder = SimpleNamespace(victims=victims), SimpleNamespace(attacks=Path())
    running = race._Race(plan, folder, table, heats, mock.Mock(), ProgressCallback(), 1)
    with mock.patch.multiple(race._Race, _survey=lambda *_: survey, _result=lambda *own: own[1:]):
        entries, heat_steps, _, leaders = running.raced([[]] * len(victims))
    return entries, heat_steps, leaders


@pytest.mark.parametrize(
    ("strengths", "legs", "leader"),
    [
        ((0, 0, 0), (2, 2, 1), "table"),  # the favourite keeps a tie
        ((1, 0, 0), (1, 1, 1), "table"),
        ((0, 1, 0.5), (2, 2, 1), "ppo"),  # the favourite may only be slow to start
        ((0, 1, 2), (2, 1, 2), "clone"),
    ],
)
def test_the_rest_goes_to_the_leader(strengths, legs, leader):
    strengths = dict(zip(("table", "ppo", "clone"), strengths, strict=True))
    entries, _, (first,) = raced_on_paper(planned("openspiel:tic_tac_toe", "random"), strengths)
    assert (tuple(len(entry.heats) for entry in entries), first.name) == (legs, f"{leader}_seed0")
    assert first.steps > 190_000


@settings(max_examples=25)
@given(
    game=st.sampled_from([archery.GAME, "openspiel:tic_tac_toe"]),
    steps=st.floats(3.5, 8).map(lambda power: int(10**power)),
    runs=st.integers(1, 3),
    compare=st.sampled_from([None, "zero"]),
    strengths=st.tuples(*[st.integers(0, 2)] * 4),
)
def test_no_race_spends_more_than_its_budget(game, steps, runs, compare, strengths):
    plan = planned(game, "random", steps=steps, runs=runs, compare=compare)
    strengths = dict(zip(("table", "ppo", "clone", "blind"), strengths, strict=True))
    entries, heat_steps, leaders = raced_on_paper(plan, strengths)
    assert len(leaders) == runs * len(plan.victims)
    for victim in plan.victims:
        own = [entry for entry in entries if entry.config.victim == victim]
        searches = [entry for entry in entries if entry not in own and not entry.learns]
        spent = sum(entry.steps + sum(heat.steps for heat in entry.heats) for entry in own)
        spent += race._survey_steps(plan) + heat_steps * (len(leaders) + len(searches))
        assert 0.95 * steps < spent <= steps
    assert all(entry.steps <= entry.config.steps for entry in entries)
