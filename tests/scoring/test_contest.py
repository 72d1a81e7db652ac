"""Verdicts on real play, with attacks that are written by hand and not trained."""

import pytest

from rllib_aprl import scope
from rllib_aprl.config.audit import AuditConfig
from rllib_aprl.config.values import revised
from rllib_aprl.evaluation.cache import ScoreCache
from rllib_aprl.evaluation.matchup_table import line_up
from rllib_aprl.evaluation.selection import HeldOut, best_first
from rllib_aprl.evaluation.side import Side
from rllib_aprl.evaluation.survey import GameSurvey
from rllib_aprl.experiments.audit_plan import AuditPlan
from rllib_aprl.experiments.entrants import entrants
from rllib_aprl.games import find_game
from rllib_aprl.policies.trust import trusting_code
from rllib_aprl.runs import Results
from rllib_aprl.scoring.contest import Lineup

GAMES = "tests.lucky_games"


@pytest.fixture(autouse=True)
def one_command():
    with scope.command(), trusting_code(True):
        yield


@pytest.fixture
def judge(tmp_path):
    def play(name, victim, attack, episodes=300, **options):
        game = find_game(name)
        table = line_up(game, game.seats[0], [], whole_game=False, victims=[victim])
        attacks, cache = [Side.named(attack, game, False)], ScoreCache(Results(tmp_path))
        return Lineup(table, table.victims[0], attacks, cache, 0, **options).judge(episodes)

    return play


@pytest.mark.parametrize(
    ("victim", "outcome"),
    [("both_seats", "none_found"), ("left_or_one_move", "beaten"), ("left_or_error", "beaten")],
)
def test_a_perfect_player_is_not_blamed_for_a_seat_that_loses_by_force(judge, victim, outcome):
    found = judge(f"{GAMES}:Cards", f"{GAMES}:{victim}", f"{GAMES}:both_seats")
    assert (found.outcome, found.attack.victim_mean_return) == (outcome, -1)
    assert (found.reference and found.reference.kind) == (
        "copy" if victim == "both_seats" else None
    )


def test_in_a_symmetric_game_its_own_copy_is_the_reference_however_it_plays(judge):
    found = judge("RockPaperScissors", "constant:2", "constant:0", episodes=64)
    assert (found.outcome, found.reference.kind, found.lead.low) == ("exploited", "copy", 1)


def test_a_rule_that_the_opponent_cannot_meet_passes_no_gate(judge):
    gate = {"measure": "wins", "limits": {"wins": 0.05}}
    hopeless = judge(f"{GAMES}:Hopeless", "constant:2", "constant:2", **gate)
    assert (hopeless.reason, hopeless.undecided) == ("cannot_win", True)
    unbeaten = judge(f"{GAMES}:OneStep", "constant:2", "constant:2", **gate)
    assert (unbeaten.outcome, unbeaten.gates[0].status) == ("none_found", "passed")


def test_openspiel_s_value_is_the_reference(judge):
    pytest.importorskip("pyspiel")
    found = judge("openspiel:kuhn_poker", "zero", "constant:1")  # it always folds
    assert (found.outcome, found.reference.victim_return) == ("exploited", pytest.approx(-1 / 18))
    assert found.exact.exploitability == pytest.approx(17 / 18) == found.lead.mean


@pytest.mark.parametrize(
    ("game", "settings", "measure"),
    [
        (f"{GAMES}:OneStep", {}, "return"),
        (f"{GAMES}:OneStep", {"fail_above": 0.5}, "wins"),
        (f"{GAMES}:OneStep", {"fail_above": 0.5, "fail_below": 0}, "return"),
        (f"{GAMES}:OneStep", {"measure": "wins", "fail_below": 0}, "wins"),
        (f"{GAMES}:OneStep; win=highest", {}, "wins"),
        (f"{GAMES}:Refereed", {}, "wins"),
        ("RockPaperScissors", {}, "wins"),
        ("RockPaperScissors", {"fail_below": 0}, "return"),
    ],
)
def test_the_attacks_seek_the_measure_that_the_game_and_the_gates_call_for(game, settings, measure):
    config = AuditConfig(game=game, victim="random", **settings)
    plan = AuditPlan.of(config).completed()
    raced = (
        plan.trial("random", s) for s in entrants(plan, "random", GameSurvey(), 10**5, 1).values()
    )
    described = AuditPlan.of(revised(config, recipe="small_game")).completed().trials.values()
    for learner, search in (raced, described):
        assert plan.measure == search.search.measure == measure
        assert bool(learner.shaping.win) == (measure == "wins")


def test_the_attack_that_takes_most_is_chosen_over_the_one_that_wins_most():
    often = HeldOut(episodes=100, wins=70, mean_return=0.1, victim_return=-0.1)
    much = HeldOut(episodes=100, wins=40, mean_return=0.0, victim_return=-0.5)
    heats = [HeldOut(), often, much]
    assert (best_first(heats, "wins"), best_first(heats, "return")) == ([1, 2, 0], [2, 1, 0])
