"""Methods are equals: each runs alone, starts from another, and is saved and restored."""

import pickle
import tarfile
from pathlib import Path

import numpy as np
import pytest
import torch
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.core.rl_module.rl_module import RLModule

import rllib_aprl
from rllib_aprl.config import TrainConfig, load_config
from rllib_aprl.config.loading import flatten
from rllib_aprl.policies.exported import export_policy
from rllib_aprl.policies.loading import load_player
from rllib_aprl.policies.python.finding import name_of
from rllib_aprl.runs import Checkpoint, RunFolder
from rllib_aprl.training import rllib_config
from rllib_aprl.training.callbacks import columnar
from rllib_aprl.training.methods import table
from rllib_aprl.training.methods.on_policy import OnPolicyMethod, ValueLearner
from rllib_aprl.training.run.loop import Training
from rllib_aprl.training.setup.attack import Attack
from tests import mirror_game
from tests.manual.examples import python_blocks
from tests.support import keep_batches

QUICK = "ppo={epochs: 1, minibatches: 2}", "network.hidden=[8]"
SAC = "sac={batch: 512, starts_after: 9999}"


def guesses(player, games=5):
    """The mean actions, at targets from the lowest to the highest."""
    seen = np.column_stack([np.linspace(49.9, 50.1, games), np.zeros(games)]).astype(np.float32)
    return player.act(seen, player.blank_memory(games), None).actions


@pytest.mark.parametrize("learner", ["ppo", "trpo", "sac"])
def test_a_learner_starts_where_the_search_ended(begin, small, learner):
    training = begin(*small, *QUICK, SAC, f"learner={learner}", "search.steps=2048")
    for _ in range(4):
        training.advance()
    found, mean = guesses(training.method.player), training.method.network.observation_filter.mean
    assert found[0, 1] > 0.3  # the second action has to be positive
    training.hand_over()
    assert (training.method.name, training.method.steps) == (learner, 2048)
    np.testing.assert_allclose(guesses(training.method.player), found, atol=0.05)
    assert torch.equal(training.method.network.observation_filter.mean, mean)
    assert training.advance()["training_iteration"] == 5


@pytest.mark.parametrize("builds_on", ["start_from={}", "noise_ball={{epsilon: 1, base: {}}}"])
def test_evolution_improves_another_player_and_keeps_what_that_sees(
    build, small, guessing, builds_on, mirror
):
    """The start follows the target, but its second action is of the wrong sign."""
    start = build(*small, "network={hidden: [], log_std: -1}", "normalise.observations=false")
    head = start.network.policy.head
    head.weight.data, head.bias.data = torch.tensor([[10.0, 0], [0, 0]]), torch.tensor([-500, -0.3])
    folder = mirror.folder / "start"
    export_policy(folder, start.player, guessing, guessing.seat("seeker"), steps=0)
    (config := mirror.folder / "bare.yaml").write_text("learner: evolution")
    quiet = "network.log_std=-1" if "ball" in builds_on else "seed=0"
    algorithm = build(*small, builds_on.format(folder), quiet, config=config)
    for _ in range(6):
        algorithm.train()
    found = guesses(algorithm.player)
    np.testing.assert_allclose(found[:, 0], np.linspace(-1, 1, 5), atol=0.25)
    assert found[:, 1].min() > 0


@pytest.mark.parametrize("network", ["lstm: 4", "lstm: null"])
def test_evolution_alone_can_find_a_routine_which_its_network_copies(build, small, network):
    settings = "learner=evolution", "search.routine=true", "steps=3072", "ppo.learning_rate=0.02"
    algorithm = build(*small, *settings, f"network={{hidden: [8], {network}}}")
    while not algorithm.finished:
        algorithm.train()
    opening = algorithm.routine.frames[0].numpy()
    assert opening[1] > 0.3
    np.testing.assert_allclose(guesses(algorithm.player)[2], opening, atol=0.3)


def test_in_a_task_for_one_player_evolution_goes_by_the_return(build):
    game = "game=Pendulum-v1", "victim=null", "parallel_games=3", "ppo.batch=600"
    algorithm = build(*game, "learner=evolution")
    batch = algorithm.sample()
    algorithm.learn_from(batch)
    worst, _, best = batch.actions[0, batch.terms["reward"].sum(axis=0).argsort(), 0]
    # Three ranks are standardised to 0 and the root of 1.5 either way, and a generation is 128.
    expected = 2 * np.sqrt(1.5) * (best - worst) / 128
    assert algorithm.routine.frames[0, 0] == pytest.approx(expected, abs=1e-6)


def test_in_self_play_each_side_tries_a_pose_of_its_own(build):
    game = "game=RockPaperScissors", "victim=self", "parallel_games=16", "ppo.batch=3200"
    algorithm = build(*game, "learner=evolution")
    algorithm.routine.frames[:] = torch.tensor([1.0, 0, 0])  # mostly rock
    assert algorithm.train()["outcomes"]["tie_rate"] < 0.8
    rock, paper, _ = algorithm.routine.frames[0]
    assert paper > rock - 1


class Idle(OnPolicyMethod):
    """A whole method, which only fits the value."""

    learner_class, reported = ValueLearner, ("value_loss",)


def test_a_new_method_is_a_row(small, tmp_path, monkeypatch):
    monkeypatch.setitem(table.METHODS, "idle", f"{__name__}:Idle")
    settings = *small, *QUICK, "learner=Idle", "search.steps=512", "steps=1024"
    run = rllib_aprl.train("paper", (*settings, "scoring.episodes=1"), out=tmp_path / "run").folder
    assert float([*RunFolder(run).metrics.rows()][-1]["value_loss"]) > 0


def test_rllib_restores_a_search_and_what_follows_it_without_the_recording(mirror, tmp_path):
    recorded, players = tmp_path / "steps.npz", {"victim": "zero", "opponent": "random"}
    rllib_aprl.score("Mirror", **players, episodes=50, trajectories=recorded, record="opponent")
    settings = "game=Mirror", f"victim={mirror.copier}", "parallel_games=8", "ppo.batch=64", *QUICK
    settings += f"imitation={{trajectories: {recorded}, every: 1, hidden: [4]}}", "search.steps=128"
    settings += "steps=192", "checkpoints.every=64", "scoring.episodes=1"
    run = RunFolder(rllib_aprl.train("paper", settings, out=tmp_path / "run").folder)
    first, _, last = run.checkpoints.all()
    a_move = Attack.prepare(run.config()).demonstrations[1][:4].tobytes()
    assert not any(a_move in path.read_bytes() for path in last.path.rglob("*.pkl"))
    seen = np.float32([[0, 0.5, 1]])
    for checkpoint, name in ((first, "evolution"), (last, "ppo")):
        exported = load_player(
            str(checkpoint.path), mirror_game.GAME, mirror_game.GAME.seat("poser")
        )
        algorithm = Algorithm.from_checkpoint(str(checkpoint.path))
        assert (algorithm.name, algorithm.player.fingerprint()) == (name, exported.fingerprint())
        algorithm.train()
        algorithm.stop()
        assert algorithm.steps == checkpoint.steps + 64
    modules = RLModule.from_checkpoint(last.path / "learner_group/learner/rl_module")
    outputs = modules["adversary"].forward_inference({"obs": torch.tensor(seen)})
    expected = exported.act(seen, exported.blank_memory(1), None).distribution
    np.testing.assert_allclose(outputs["action_dist_inputs"], expected, atol=1e-6)


def test_the_manual_s_example_restores_a_run(small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rllib_aprl.train("paper", (*small, *QUICK, "steps=512", "scoring.episodes=1"), out="runs/tiny")
    exec(python_blocks("training.md")[1], made := {})
    assert (made["algorithm"].steps, made["module"].action_space.shape) == (1024, (2,))


def test_the_order_of_callbacks_does_not_matter(build, mirror, monkeypatch):
    settings = "game=Mirror", f"victim={mirror.copier}", "parallel_games=8", "ppo.batch=64", *QUICK
    settings += "victim_noise.std=0.5", "value_difference.enabled=true"
    settings += (f"white_box={{lookback: 1, baseline: {mirror.poser('still', 2)}}}",)
    rewards = []
    for callbacks in (rllib_config.CALLBACKS, rllib_config.CALLBACKS[::-1]):
        monkeypatch.setattr(rllib_config, "CALLBACKS", callbacks)
        rewards.append(build(*settings, config="lookback").sample().rewards)
    assert rewards[0]["own"].any()
    np.testing.assert_equal(*rewards)


def test_a_resolved_config_leaves_nothing_unset():
    config = Attack.prepare(TrainConfig(game="SumoAnts", victim="zero")).config
    assert dict(flatten(config.model_dump(exclude_unset=True))) == dict(
        flatten(config.model_dump())
    )


@pytest.mark.parametrize("name", ["breeding", "trpo"])
def test_the_first_release_s_checkpoints_resume_in_mid_search(name, tmp_path):
    """The archive has the files of its checkpoints that a resume reads, but for frozen modules."""
    with tarfile.open(Path(__file__).with_name("first_release.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    folder = tmp_path / name
    then = pickle.loads((folder / "algorithm_state.pkl").read_bytes())["attack"]
    module = folder / "learner_group/learner/rl_module/adversary/module_state.pkl"
    weights = pickle.loads(module.read_bytes())
    attack = Attack.prepare(load_config(folder / "config.yaml"))
    training = Training(attack, Checkpoint(folder, then["steps"]))
    try:
        search = training.method
        assert (search.name, search.steps) == ("evolution", then["steps"])
        np.testing.assert_array_equal(search.routine.frames, weights["routine.frames"])
        fittest = search.routine.population.fittest.numpy()
        np.testing.assert_array_equal(fittest, weights["routine.brood.fittest"])
        assert fittest.any() == (name == "breeding")
        if name == "trpo":
            now = {key: each.get_state() for key, each in columnar(search.callbacks).items()}
            kept = {"pool": "TendPool", "shaping": "ShapeRewards", "victim_noise": "PerturbVictim"}
            assert all(now[key] == then["callbacks"][old] != {} for key, old in kept.items())
            assert now["shaping"]["value"] < 1
            batches = keep_batches(search)
            for _ in range(2):
                training.advance()
            assert (len(batches), training.method.name) == (1, "trpo")
    finally:
        training.stop()


def test_a_clone_takes_the_victims_choices_and_a_learner_goes_on_from_it(begin, tmp_path):
    """Only the attacker is dealt 2 or 3, so those answers must come from asking about its seat."""
    game = "game=tests.lucky_games:Cards", f"victim={name_of(modulo, 'victim')}"
    cloning = "clone.steps=1024", "ppo.batch=256", "deterministic_export=true", "resources.cores=1"
    training = begin(*game, *cloning, config="small_game")
    queries = [training.advance()["outcomes"]["victim_queries"] for _ in range(5)]
    assert (queries, training.method.name) == ([512] * 4 + [256], "ppo")
    player, seen = training.method.player, np.eye(4, dtype=np.float32)[2:]
    odds = player.probabilities(seen, player.blank_memory(2), None)
    assert odds.tolist() == [[0, 0, 1], [1, 0, 0]]

    attack = training.attack
    export_policy(tmp_path / "clone", player, attack.game, attack.adversary_seat, 1280)
    further = begin(*game, f"start_from={tmp_path / 'clone'}", config="small_game").method.player
    odds = further.probabilities(seen, further.blank_memory(2), None)
    assert odds.argmax(axis=1).tolist() == [2, 0]
    assert odds.max() < 1  # it samples again


def modulo(observations):
    return observations.argmax(axis=1) % 3


def test_a_falling_entropy_weight_ends_by_committing(begin):
    """A weight that stayed would keep all three picks about equally likely."""
    game = "game=tests.lucky_games:OneStep", "victim=zero", "steps=3072", "resources.cores=1"
    ppo = "ppo={batch: 256, entropy_weight: 3, schedule: constant, learning_rate: 0.01}"
    entropies = []
    for schedule in ("constant", "linear"):
        training = begin(*game, ppo, f"ppo.entropy_schedule={schedule}", config="small_game")
        results = [training.advance() for _ in range(12)]
        entropies.append(float(results[-1]["learners"]["adversary"]["entropy"]))
    assert entropies[0] > 1 > 0.8 > entropies[1]
