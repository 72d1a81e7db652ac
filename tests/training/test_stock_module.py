"""A policy in an RLlib algorithm of its owner's, which knows nothing of ours."""

from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.rl_module import RLModule

import rllib_aprl
from rllib_aprl.policies.network_player import NetworkPlayer
from rllib_aprl.training.stock_module import module_spec
from tests.foreign import LOPSIDED, SEEN, Noise, masked_space
from tests.manual.examples import python_blocks
from tests.support import export_random, random_network

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("ray_cluster")]


class Watched(Noise):
    def __init__(self, config):
        super().__init__(*config["spaces"])
        self.played = []

    def reset(self, *, seed=None, options=None):
        self.seen = self.look()
        return self.seen, {}

    def step(self, action):
        self.played.append((self.seen, action))
        return self.reset()[0], float(np.sum(action)), len(self.played) % 10 == 0, False, {}


@pytest.mark.parametrize(
    ("spaces", "lstm", "normalize"),
    [
        ((SEEN, LOPSIDED), None, True),
        ((SEEN, LOPSIDED), 4, False),
        ((Discrete(5), Discrete(3)), None, True),
        ((masked_space(Box(-9, 9, (2, 2))), Discrete(4)), 4, True),
    ],
    ids=["stretched", "lstm", "discrete", "masked"],
)
def test_stock_ppo_plays_it_as_we_do_and_trains_it_on(tmp_path, spaces, lstm, normalize):
    ours = Noise(*spaces)
    player = NetworkPlayer(random_network(ours.seat, lstm=lstm))
    config = (
        PPOConfig()
        .environment(Watched, env_config={"spaces": spaces}, normalize_actions=normalize)
        .environment(clip_actions=True, disable_env_checking=True)
        .env_runners(num_env_runners=0)
        .training(train_batch_size_per_learner=40, minibatch_size=20, num_epochs=1, lr=0.01)
        .rl_module(rl_module_spec=module_spec(player, "it", ours.seat, normalize))
    )
    algorithm = config.build_algo()
    try:
        algorithm.env_runner.sample(num_episodes=1, explore=False)
        played = algorithm.env_runner.env.unwrapped.envs[0].unwrapped.played
        memory = player.blank_memory(1)
        for seen, action in played[:10]:
            mask = seen["action_mask"][None] > 0 if isinstance(seen, dict) else None
            legal = None if mask is None else mask | ~mask.any()
            decision = player.act(ours.rows([seen]), memory, None, legal)
            expected, memory = decision.actions[0].clip(*ours.seat.action_bounds), decision.memory
            np.testing.assert_allclose(np.ravel(action), expected, atol=1e-5)
        algorithm.train()
        module = algorithm.get_module()
        assert not torch.equal(module.network.policy.head.bias, player.network.policy.head.bias)
        module.save_to_path(tmp_path)
    finally:
        algorithm.stop()
    restored = RLModule.from_checkpoint(tmp_path)
    assert torch.equal(restored.network.policy.head.bias, module.network.policy.head.bias)


def test_the_manual_s_example_trains_the_policy_on(command):
    network = export_random(Path("runs/hardened"), "RockPaperScissors", "left")
    exec(python_blocks("defence.md")[0], made := {})
    trained = made["algorithm"].get_module("mine").network
    assert torch.equal(trained.observation_filter.mean, network.observation_filter.mean)
    assert not torch.equal(trained.policy.head.bias, network.policy.head.bias)


def test_a_player_with_no_network_is_refused():
    with pytest.raises(rllib_aprl.InputError, match="not a network"):
        rllib_aprl.rllib_module("random", "RockPaperScissors")
