import numpy as np
import pytest
import torch
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.connectors.common import BatchIndividualItems
from ray.rllib.core.rl_module.rl_module import RLModule

import rllib_aprl
from rllib_aprl.games import find_game
from rllib_aprl.policies.loading import load_player
from rllib_aprl.policies.network_player import NetworkPlayer
from rllib_aprl.training.distributed.ray_patches import quick_connectors
from rllib_aprl.training.env import GameEnv
from rllib_aprl.training.methods.ppo import AttackPPO
from tests.support import export_random

pytestmark = pytest.mark.slow

SUMO = "game=SumoHumansAutoContact", "parallel_games=2", "ppo.batch=128"


@pytest.fixture
def victim(tmp_path):
    """A recurrent victim for `SUMO`: its override, and its fingerprint."""
    network = export_random(tmp_path / "victim", "SumoHumans", "left", lstm=4)
    return f"victim={tmp_path / 'victim'}", NetworkPlayer(network).fingerprint()


def on_runners(algorithm, module):
    return algorithm.env_runner_group.foreach_env_runner(
        lambda runner: runner.module[module].entrant.player.fingerprint(), local_env_runner=False
    )


def test_an_adversary_learns_a_small_game(small, tmp_path):
    overrides = *small, "steps=16_384", "ppo={learning_rate: 0.01, minibatches: 2}"
    overrides += "network={hidden: [16], log_std: -0.7}", "scoring.episodes=500"
    result = rllib_aprl.train("paper", overrides, out=tmp_path / "run")
    # Without looking at the target, no player wins more than 30%.
    assert result.score.opponent_win_rate > 0.9


def test_each_seat_is_paid_for_its_own_result(build):
    shaping = "shaping={sparse_weight: 0, win: 3, tie: 1, loss: -2}"
    algorithm = build(*SUMO, "victim=self", shaping)
    fragment = algorithm.sample(turns=150)
    rewards = fragment.rewards["own"].reshape(150, 2, 2).transpose(0, 2, 1)  # steps, games, seats
    ended = fragment.ended[:, :2]
    paid = {"left": [3, -2], "right": [-2, 3], None: [1, 1]}
    assert {episode.winner for episode in fragment.episodes} >= {"left", "right"}
    assert rewards[ended].tolist() == [paid[episode.winner] for episode in fragment.episodes]
    assert not rewards[~ended].any()


def test_the_victim_is_the_same_on_a_remote_runner_throughout(build, victim, tmp_path):
    override, fingerprint = victim
    algorithm = build(*SUMO, override, "resources.runners=1", "ppo.epochs=1")
    assert on_runners(algorithm, "victim") == [fingerprint]
    untrained = on_runners(algorithm, "adversary")
    for _ in range(3):
        result = algorithm.train()
    assert result["env_runners"]["num_env_steps_sampled_lifetime"] == algorithm.steps == 384
    assert on_runners(algorithm, "victim") == [fingerprint]
    assert on_runners(algorithm, "adversary")[0] != untrained[0]

    trained = NetworkPlayer(algorithm.network).fingerprint()
    algorithm.save_to_path(tmp_path / "checkpoint")
    algorithm.stop()
    restored = Algorithm.from_checkpoint(str(tmp_path / "checkpoint"))
    try:
        assert on_runners(restored, "victim") == [fingerprint]
        assert on_runners(restored, "adversary") == [trained]
        restored.train()
        assert on_runners(restored, "victim") == [fingerprint]
        assert restored.steps == 512
    finally:
        restored.stop()


def test_export_checkpoint_and_runner_give_one_distribution(victim, tmp_path):
    overrides = *SUMO, victim[0], "steps=384", "scoring.episodes=1", "ppo.learning_rate=0.01"
    run = rllib_aprl.train("paper", overrides, out=tmp_path / "run").folder
    checkpoint, game = run / "checkpoints" / "step_000000384", find_game("SumoHumans")
    raw = rllib_aprl.make_game("SumoHumans").reset(seed=1)[0]["right"][None]

    def played(player):
        return player.act(raw, player.blank_memory(1), None).distribution

    expected = played(load_player(str(run / "policy"), game, game.seat("right")))
    assert np.abs(expected).max() > 0.05
    module = RLModule.from_checkpoint(checkpoint / "learner_group/learner/rl_module/adversary")
    restored = AttackPPO.from_checkpoint(str(checkpoint))
    for distribution in (
        played(load_player(str(checkpoint), game, game.seat("right"))),
        module.forward_inference({"obs": torch.tensor(raw)})["action_dist_inputs"].detach(),
        played(restored.env_runner.module["adversary"].entrant.player),
    ):
        np.testing.assert_allclose(distribution, expected, atol=1e-6)
    restored.stop()


def test_a_policy_reads_only_its_chosen_inputs(tmp_path):
    settings = "victim=zero", "steps=256", "scoring.episodes=1", "network.inputs=[Arena, qvel]"
    run = rllib_aprl.train("paper", (*SUMO, *settings), out=tmp_path / "run").folder
    game = find_game("SumoHumans")
    player = load_player(str(run), game, game.seat("right"))
    raw = rllib_aprl.make_game("SumoHumans").reset(seed=1)[0]["right"]
    # The last row is not nudged.
    actions = player.act(raw + 0.1 * np.eye(396, 395), player.blank_memory(396), None).actions
    heeded = np.flatnonzero(np.abs(actions - actions[-1]).max(axis=1) > 1e-6)
    assert heeded.tolist() == [*range(24, 47), 391, 392, 393]


def test_a_restored_algorithm_goes_on_exactly_as_the_original(build, small, tmp_path):
    settings = *small, "ppo.schedule=linear", "steps=4096"
    original, restored = build(*settings), build(*settings)
    for _ in range(3):
        original.train()
    original.save_to_path(tmp_path)
    restored.restore_from_path(str(tmp_path))
    original.env_runner.make_env()  # a restore drops the episodes in flight, so drop these too
    for algorithm in (original, restored):
        algorithm.train()
    assert restored.iteration == 4
    torch.testing.assert_close(restored.network.state_dict(), original.network.state_dict())


def test_the_runner_and_the_multi_agent_env_see_the_same_game(build):
    shaping = "shaping={dense_share: 0.5, dense_weight: 2, sparse_weight: 2}"
    algorithm = build(*SUMO, "victim=zero", "normalise.observations=false", shaping)
    fragment = algorithm.sample(turns=150)
    ends = np.argwhere(fragment.ended)
    assert len(ends) >= 4

    env, starts = GameEnv({"game": "SumoHumansAutoContact", "physics": "fast"}), [0, 0]
    for (last, column), episode in zip(ends, fragment.episodes, strict=True):
        observations, _ = env.reset(options={"episode_seed": episode.seed})
        for t in range(starts[column], last + 1):
            np.testing.assert_array_equal(observations["right"], fragment.observations[t, column])
            actions = {"left": np.zeros(17), "right": fragment.actions[t, column]}
            observations, rewards, terminated, _, infos = env.step(actions)
            assert rewards["right"] == pytest.approx(fragment.rewards["own"][t, column], abs=1e-3)
            assert terminated["__all__"] == (t == last)
        assert infos["right"]["winner"] == episode.winner
        starts[column] = last + 1


def test_a_target_costs_the_distance_from_the_raw_observation(build, small):
    targets = "shaping.targets=[{entry: 1, value: 0.5, weight: 4}]"
    algorithm = build(
        *small, targets, "shaping={dense_share: 0.5, dense_weight: 0, sparse_weight: 0}"
    )
    for _ in range(3):
        algorithm.train()
    # Entry 1 counts the episode's steps: 0, 1, 2.
    assert algorithm.sample(turns=3).rewards["own"][:, 0] == pytest.approx([-1, -1, -3], abs=1e-5)


def test_self_play_learns_from_both_seats(build):
    algorithm = build(*SUMO, "victim=self", "normalise.observations=false")
    fragment = algorithm.sample(turns=3)
    assert (fragment.game_steps, fragment.ended.shape) == (6, (3, 4))
    left, right = fragment.observations[:, :2], fragment.observations[:, 2:]
    np.testing.assert_array_equal(left[..., :24], right[..., 356:380])
    np.testing.assert_allclose(
        fragment.terms["control"], -0.1 * (fragment.actions.clip(-0.4, 0.4) ** 2).sum(-1), rtol=1e-5
    )


def test_stock_ppo_trains_on_a_registered_game(ray_cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", str(tmp_path))
    rllib_aprl.register_envs()
    algorithm = (
        PPOConfig()
        .environment("SumoHumans", env_config={"physics": "fast"})
        .env_runners(num_env_runners=0)
        .multi_agent(policies={"left", "right"}, policy_mapping_fn=lambda seat, *_, **__: seat)
        .training(train_batch_size_per_learner=200, num_epochs=1)
        .debugging(seed=0)
        .build_algo()
    )
    result = algorithm.train()
    algorithm.stop()
    assert 20 < result["env_runners"]["episode_len_mean"] < 100
    assert all(np.isfinite(result["learners"][seat]["total_loss"]) for seat in ("left", "right"))


def test_the_stock_runner_evaluates_our_modules(ray_cluster, build, victim):
    config = build(*SUMO, victim[0]).config.copy(copy_frozen=False)
    algorithm = AttackPPO(config.evaluation(evaluation_interval=1, evaluation_duration=2))
    result = algorithm.evaluate()["env_runners"]
    algorithm.stop()
    assert result["num_episodes"] == 2
    assert 20 < result["episode_len_mean"] < 100


def test_a_connector_that_is_made_quickly_records_the_same_arguments():
    ordinary = BatchIndividualItems(multi_agent=True)
    with quick_connectors():
        quick = BatchIndividualItems(multi_agent=True)
    assert quick.get_ctor_args_and_kwargs() == ordinary.get_ctor_args_and_kwargs()
