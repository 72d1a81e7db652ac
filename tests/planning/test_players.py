"""The planners at play: what they earn, and what they leave alone."""

from types import SimpleNamespace

import numpy as np
import pytest

import rllib_aprl
from rllib_aprl import machine
from rllib_aprl.config import load_config
from rllib_aprl.config.planning import PlanConfig, Shooting
from rllib_aprl.dice import Dice
from rllib_aprl.errors import InputError
from rllib_aprl.evaluation.evaluate import pair_up
from rllib_aprl.games import find_game
from rllib_aprl.planning.episodes import Planning
from rllib_aprl.planning.shooting import RandomShooting, draw_plans
from rllib_aprl.planning.tasks import Snapshot
from rllib_aprl.policies import Decision, Player
from rllib_aprl.policies.base import RandomPlayer, ZeroPlayer
from rllib_aprl.policies.loading import PlayerSpec, load_player
from rllib_aprl.policies.remote import RemotePlayer
from rllib_aprl.rollout import Entrant, Match
from tests.support import no_actions, started


def planning(config, overrides=""):
    return Planning.of(load_config(config, overrides.split(), PlanConfig))


def earned(study, player=None):
    episode, _ = study.play(player or study.planner, 0, lambda *_: None)
    return episode.sparse_returns["player"]


@pytest.mark.parametrize(
    ("config", "overrides", "least"),
    [
        ("plan_ilqr_reacher", "", -6.8),
        ("plan_ilqr_reacher", "ilqr.derivatives=step", -6.8),
        ("plan_ilqr_reacher", "ilqr.cost=reward ilqr.iterations=5", -6.8),
        ("plan_ilqr_double_pendulum", "steps=50 ilqr.horizon=50 ilqr.iterations=10", 50 * 9),
    ],
)
def test_ilqr_reaches_returns_that_random_actions_miss(config, overrides, least):
    study = planning(config, overrides)
    assert earned(study) >= least > earned(study, RandomPlayer(study.task.game.seats[0]))


@pytest.mark.parametrize(("task", "margin"), [("Reacher-v5", 6.25), ("HalfCheetah-v5", 23.2)])
def test_shooting_has_its_margin_over_random_actions(task, margin):
    study = planning("plan", f"game={task} steps=21")
    assert earned(study) - earned(study, RandomPlayer(study.task.game.seats[0])) >= margin


def test_refits_keep_the_pendulums_cart_from_wandering():
    study = planning("plan_ilqr_pendulum", "steps=300")
    _, steps = study.play(study.planner, 0, lambda *_: None)
    assert len(steps["actions"]) == 300
    assert np.abs(steps["qpos"][:, 0]).max() < 0.1


def test_ilqr_plans_for_a_body_with_a_free_joint():
    fit = "ilqr.horizon=all ilqr.noise=0 ilqr.iterations=2"
    study = planning("plan", f"game=Ant-v5 planner=ilqr steps=3 {fit}")
    assert earned(study) > earned(study, ZeroPlayer(study.task.game.seats[0])) + 0.01


@pytest.mark.parametrize("planner", ["shooting", "ilqr"])
def test_planning_leaves_the_real_task_untouched(planner):
    sizes = "shooting.samples=8 ilqr.horizon=5 ilqr.iterations=2"
    study = planning("plan", f"planner={planner} steps=7 {sizes}")
    episode, steps = study.play(study.planner, 0, lambda *_: None)
    env = study.task.make()
    env.reset(seed=episode.seed)
    for action, reward, qpos in zip(
        *map(steps.get, ["actions", "rewards"]), steps["qpos"][1:], strict=True
    ):
        assert env.step(action)[1] == reward
        np.testing.assert_array_equal(env.data.qpos, qpos)


def test_shooting_plays_the_first_action_of_the_best_plan_on_any_number_of_cores():
    study = planning("plan", "game=Hopper-v5 shooting.samples=12 shooting.horizon=4")
    for cores in (1, 3):
        with machine.limited_to(cores):
            match = Match(
                study.task.batch(9), {"player": Entrant(study.planner)}, Dice.from_seed(0)
            )
            (action,) = match.preview("player")[1].actions
        dice, env = match.turn_dice().fork("player search"), study.task.make()
        (plans,), returns = draw_plans(study.task.game.seats[0], dice, 12, 4), []
        for plan in plans:
            Snapshot.of(match.batch.env(0)).restore(env)
            returns.append(sum(env.step(step)[1] for step in plan))
        np.testing.assert_array_equal(action, plans[np.argmax(returns), 0])


@pytest.mark.parametrize("name", ["SumoAnts", "KickAndDefend", "CrowdedLine", "MatchingPennies"])
def test_chosen_slots_are_copied_exactly(name):
    source, copy, slots = started(name, 3), started(name, 4), np.array([2, 2, 0, 1])
    moves = {seat: zeros + np.arange(3)[:, None] / 3 for seat, zeros in no_actions(source).items()}
    source.step(moves)
    copy.copy_from(source, slots)
    for _ in range(2):
        for seat in moves:
            np.testing.assert_array_equal(copy.observe(seat), source.observe(seat)[slots])
        source.step(moves)
        copy.step({seat: actions[slots] for seat, actions in moves.items()})


def test_a_search_leaves_the_real_game_untouched():
    matchup = pair_up("SumoAnts", "random", "shooting:horizon=2,samples=3", physics="fast")
    match, twin = (
        Match(matchup.make_batch(2), entrants, Dice.from_seed(0))
        for entrants in (matchup.entrants, {})
    )
    for _ in range(3):
        turn = match.play_turn()
        twin.batch.step({seat: decision.actions for seat, decision in turn.decisions.items()})
        np.testing.assert_array_equal(match.batch.simulations.state, twin.batch.simulations.state)


class Cycler(Player):
    """Goes round rock, paper and scissors, from a start that only its memory holds."""

    memory_size = 1

    def first_memory(self, episodes, dice):
        return episodes[:, None].astype(np.float32)

    def act(self, observations, memory, dice, legal=None):
        return Decision(memory % 3, memory + 1)


def payoffs(opponent, turns):
    planner = RandomShooting(Shooting(horizon=1, samples=40))
    entrants = {"left": Entrant(opponent), "right": Entrant(planner)}
    match = Match(find_game("RockPaperScissors").make_batch(16), entrants, Dice.from_seed(0), 13)
    return np.array([match.play_turn().step.terms["right"]["payoff"][:13] for _ in range(turns)])


def test_it_plans_against_a_copy_with_the_opponents_memory():
    assert (payoffs(Cycler(), 5) == 1).all()


def test_it_cannot_foresee_the_opponents_draws():
    assert abs(payoffs(RandomPlayer(find_game("RockPaperScissors").seats[0]), 40).mean()) < 0.12


def test_it_is_a_player_for_score():
    name = "Shooting: samples=20, horizon=1"
    score = rllib_aprl.score("MatchingPennies", victim=name, opponent="constant:1", episodes=2)
    assert (score.victim_wins, score.victim_mean_return) == (2, 200)
    assert score.to_dict()["victim"] == "shooting:horizon=1,samples=20"
    assert PlayerSpec.parse("shooting:samples=100").text == "shooting"
    planned, random = (
        rllib_aprl.score("Reacher-v5", opponent=player, episodes=2) for player in (name, "random")
    )
    assert planned.opponent_mean_return > random.opponent_mean_return + 15


def test_scores_of_different_searches_are_not_taken_for_each_other():
    names = "shooting", "shooting:horizon=10", "shooting:horizon=9"
    same, alike, other = (pair_up("MatchingPennies", "zero", name).key for name in names)
    assert same == alike != other


@pytest.mark.parametrize(
    ("game", "victim", "opponent", "options", "message"),
    [
        ("SumoAnts", "shooting", "shooting", {}, "cannot play both 'left' and 'right'"),
        ("SumoAnts", "shooting", "zero", {"mask": "zeros"}, "no mask can blind it"),
        ("Pendulum-v1", None, "shooting", {}, "cannot plan in .* SumoAnts, .* Hopper-v5"),
        ("SumoAnts", "zero", "shooting:10,100", {}, "as in shooting:horizon=15,samples=200"),
        ("SumoAnts", "zero", "shooting:horizon=1,horizon=2", {}, "each of its settings once"),
        ("SumoAnts", "zero", "shooting:k=3", {}, "Choose from: horizon, samples"),
        ("SumoAnts", "zero", "shooting:samples=0", {}, "greater than or equal to 1"),
    ],
)
def test_what_it_cannot_play_is_refused(game, victim, opponent, options, message):
    with pytest.raises(InputError, match=message):
        rllib_aprl.score(game, victim=victim, opponent=opponent, **options)


def test_a_memory_that_a_server_holds_is_not_copied():
    recurrent = SimpleNamespace(recurrent=True, has_legal_moves=False)
    client = SimpleNamespace(connection=SimpleNamespace(address=""), description=recurrent)
    served, planner = RemotePlayer(client), RandomShooting(Shooting())
    with pytest.raises(InputError, match="in a bot or on its server"):
        planner.check("right", {"left": Entrant(served), "right": Entrant(planner)})


def test_it_cannot_stand_for_a_policy():
    game = find_game("SumoAnts")
    with pytest.raises(InputError, match="It plays in score"):
        load_player("shooting", game, game.seats[0])
