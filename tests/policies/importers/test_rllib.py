"""Real algorithms are saved, and what their own runners do in a game is the reference."""

import pickle
import shutil
from typing import ClassVar

import numpy as np
import pytest
import ray
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from ray import cloudpickle
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig, PPOTorchPolicy
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.connectors.env_to_module import (
    FlattenObservations,
    MeanStdFilter,
    PrevActionsPrevRewards,
)
from ray.rllib.connectors.util import create_connectors_for_policy
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.examples.rl_modules.classes.action_masking_rlm import ActionMaskingTorchRLModule
from ray.rllib.models import ModelCatalog
from ray.rllib.models.torch.fcnet import FullyConnectedNetwork

from rllib_aprl.errors import InputError
from rllib_aprl.policies.exported import export_policy
from rllib_aprl.policies.network_player import NetworkPlayer
from rllib_aprl.policies.trust import trusting_code
from tests.foreign import (
    LOPSIDED,
    SEEN,
    Noise,
    assert_samples_as_it_tells,
    masked_space,
    sampled_actions,
    shake,
    some_legal,
)

pytestmark = pytest.mark.slow

MODULES = "learner_group/learner/rl_module"
PARTS = Dict(a=Box(-9, 9, (2,)), b=Discrete(3))
STEPS = 25


@pytest.fixture(autouse=True)
def without_ray(monkeypatch):
    """An algorithm with no runners would start Ray only to store its config for them."""
    monkeypatch.setattr(ray, "put", lambda value: value)
    monkeypatch.setattr(ray, "init", lambda *_, **__: pytest.fail("Ray was started."))


class Noted(Noise):
    """Notes what it showed, and what was done about it."""

    notes: ClassVar = []

    def __init__(self, config):
        super().__init__(*config["spaces"])
        self.notes.clear()

    def look(self):
        self.shown = super().look()
        return self.shown

    def step(self, action):
        self.notes.append((self.shown, action))
        return super().step(action)


class Pair(MultiAgentEnv):
    """`Noted`, and another agent who sees far larger numbers."""

    def __init__(self, config):
        super().__init__()
        self.inner = Noted(config)
        self.agents = self.possible_agents = ["other", "solo"]
        self.observation_spaces = dict.fromkeys(self.agents, SEEN)
        self.action_spaces = dict.fromkeys(self.agents, LOPSIDED)

    def reset(self, *, seed=None, options=None):
        return self.both(self.inner.look()), {}

    def step(self, actions):
        seen = self.both(self.inner.step(actions["solo"])[0])
        return seen, dict.fromkeys(self.agents, 0.0), {"__all__": False}, {"__all__": False}, {}

    def both(self, seen):
        return {"other": 100 * seen, "solo": seen}


class Mirrored(DefaultPPOTorchRLModule):
    def _forward(self, batch, **options):
        return super()._forward({**batch, "obs": -batch["obs"]}, **options)


def filtered(**options):
    return lambda *_, **__: MeanStdFilter(clip_by_value=1.5, **options)


def save(folder, config, spaces=(SEEN, LOPSIDED), connectors=None, game=Noted, own=None, **model):
    """Returns the algorithm, which has shaken weights and has seen some observations."""
    config.environment(game, env_config={"spaces": spaces}, disable_env_checking=True)
    config.env_runners(num_env_runners=0, env_to_module_connector=connectors)
    config.rl_module(model_config={"fcnet_hiddens": [8, 6], "lstm_cell_size": 4, **model})
    if own is not None:
        config.rl_module(rl_module_spec=RLModuleSpec(module_class=own))
    algorithm = config.learners(num_learners=0).build_algo()
    learned = algorithm.learner_group._learner.module
    for name in learned.keys():  # noqa: SIM118
        shake(learned[name])
    algorithm.env_runner.set_state({"rl_module": learned.get_state()})
    algorithm.env_runner.sample(num_timesteps=STEPS)
    algorithm.save_to_path(folder)
    return algorithm


def their_play(algorithm):
    for connector in algorithm.env_runner._env_to_module:
        connector._update_stats = False
    Noted.notes.clear()
    algorithm.env_runner.sample(num_timesteps=STEPS, explore=False, force_reset=True)
    algorithm.stop()
    return zip(*Noted.notes, strict=True)


def assert_plays_alike(env, player, seen, theirs):
    memory, ours = player.blank_memory(1), []
    for row in env.rows(seen):
        decision = player.act(row[None], memory, None)
        memory = decision.memory
        ours.append(decision.actions[0].clip(*env.seat.action_bounds))
    assert len(np.unique(ours, axis=0)) > 1
    np.testing.assert_allclose(ours, np.reshape(theirs, np.shape(ours)), atol=1e-5, rtol=0)


def flattened(*_, **__):
    return [FlattenObservations(), MeanStdFilter()]


CASES = {
    "ppo": (PPOConfig, (SEEN, LOPSIDED), filtered(), {"head_fcnet_hiddens": [5]}),
    "lstm": (PPOConfig, (SEEN, LOPSIDED), filtered(), {"use_lstm": True}),
    "fixed spread": (PPOConfig, (SEEN, LOPSIDED), filtered(), {"free_log_std": True}),
    "parts": (PPOConfig, (PARTS, MultiDiscrete([3, 2])), flattened, {"fcnet_activation": "swish"}),
    "unstretched": (
        lambda: PPOConfig().environment(normalize_actions=False, clip_actions=True),
        (SEEN, LOPSIDED),
        None,
        {"vf_share_layers": True},
    ),
    "appo": (APPOConfig, (SEEN, Discrete(4)), None, {}),
    "dqn": (DQNConfig, (SEEN, Discrete(4)), None, {}),
}


@pytest.mark.parametrize("case", CASES)
def test_a_checkpoint_acts_as_its_algorithm_does(tmp_path, case):
    config, spaces, connectors, model = CASES[case]
    seen, theirs = their_play(save(tmp_path, config(), spaces, connectors, **model))
    env = Noise(*spaces)
    player = env.load(tmp_path)
    assert_plays_alike(env, player, seen, theirs)
    assert isinstance(player, NetworkPlayer) == (case in ("fixed spread", "appo"))


@pytest.mark.parametrize(
    ("config", "is_run"), [(PPOConfig, False), (SACConfig, False), (SACConfig, True)]
)
def test_sampled_actions_spread_as_the_algorithms_do(tmp_path, config, is_run):
    env, algorithm = Noise(), save(tmp_path, config(), fcnet_use_layernorm=is_run)
    module, seen = algorithm.get_module(), np.tile(env.look(), (10_000, 1))
    algorithm.stop()
    outputs = module.forward_exploration({"obs": torch.tensor(seen)})["action_dist_inputs"]
    drawn = module.get_exploration_action_dist_cls().from_logits(outputs).sample().numpy()
    theirs = LOPSIDED.low + (drawn + 1) / 2 * (LOPSIDED.high - LOPSIDED.low)
    with trusting_code(is_run):
        ours = sampled_actions(env.load(tmp_path), seen)
    np.testing.assert_allclose((ours.mean(0) - theirs.mean(0)) / theirs.std(0), 0, atol=0.05)
    np.testing.assert_allclose(ours.std(0), theirs.std(0), rtol=0.05)


def test_of_several_policies_the_seats_or_the_one_named_plays(tmp_path):
    config = PPOConfig().multi_agent(
        policies={"other", "solo"}, policy_mapping_fn=lambda agent, *_, **__: agent
    )
    algorithm = save(tmp_path, config, connectors=filtered(multi_agent=True), game=Pair)
    env, (seen, theirs) = Noise(), their_play(algorithm)
    assert_plays_alike(env, env.load(tmp_path), seen, theirs)
    (tmp_path / MODULES / "solo").rename(tmp_path / MODULES / "p1")
    with pytest.raises(InputError, match="holds the policies other, p1"):
        env.load(tmp_path)
    assert_plays_alike(env, env.load(tmp_path / MODULES / "p1"), seen, theirs)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"own": Mirrored, "use_lstm": True}, "the module Mirrored"),
        ({"fcnet_use_layernorm": True}, "fcnet_use_layernorm"),
    ],
)
def test_any_other_module_is_run_but_only_with_leave(tmp_path, options, reason):
    folder = tmp_path / "theirs"
    seen, theirs = their_play(save(folder, PPOConfig(), connectors=filtered(), **options))
    env = Noise()
    with pytest.raises(InputError, match=f"{reason}.*--trust-code"):
        env.load(folder)
    with trusting_code():
        sent = pickle.dumps(player := env.load(folder))
        export_policy(tmp_path / "copy", player, env.game, env.seat, None)
        shutil.rmtree(folder)
        copy = env.load(tmp_path / "copy")
    assert copy.fingerprint() == player.fingerprint()
    for twin in (copy, pickle.loads(sent)):
        assert_plays_alike(env, twin, seen, theirs)


@pytest.mark.parametrize("kind", [ActionMaskingTorchRLModule, Mirrored])
def test_a_module_keeps_to_legal_moves(tmp_path, kind):
    """RLlib's example of masking needs no leave. The other module was shown no mask."""
    env, legal = Noise(masked_space(SEEN, key="observations"), Discrete(4)), some_legal(40, 4)
    masks = kind is ActionMaskingTorchRLModule
    module = kind(
        observation_space=env.observation_space if masks else SEEN,
        action_space=env.action_space,
        model_config={"fcnet_hiddens": [8]},
    )
    shake(module)
    module.save_to_path(tmp_path)
    rows = env.rows([env.look() | {"action_mask": mask} for mask in legal])
    mask, seen = torch.tensor(rows).split([4, 5], 1)
    batch = {"obs": {"action_mask": mask, "observations": seen} if masks else seen}
    logits = module.forward_inference(batch)["action_dist_inputs"] + mask.log()
    with trusting_code(not masks):
        player = env.load(tmp_path)
    np.testing.assert_array_equal(env.mean_actions(player, rows, legal)[:, 0], logits.argmax(1))
    assert legal[range(40), sampled_actions(player, rows, legal)[:, 0].astype(int)].all()
    told = player.probabilities(rows, player.blank_memory(40), legal)
    np.testing.assert_allclose(told, logits.detach().softmax(1), atol=1e-5)


def test_a_q_network_that_is_run_takes_its_best_legal_move(tmp_path):
    env, legal = Noise(actions=Discrete(4), has_legal_moves=True), some_legal(20, 4)
    algorithm = save(tmp_path, DQNConfig(), (SEEN, Discrete(4)), fcnet_use_layernorm=True)
    rows = env.rows([env.look() for _ in legal])
    values = algorithm.get_module().compute_q_values({"obs": torch.tensor(rows)})["qf_preds"]
    algorithm.stop()
    with trusting_code():
        ours = sampled_actions(player := env.load(tmp_path), rows, legal)
    assert_samples_as_it_tells(player, rows[0], legal[0])
    np.testing.assert_array_equal(ours[:, 0], np.where(legal, values.detach(), -np.inf).argmax(1))


def test_a_convolutional_module_is_shown_pictures_in_their_shape(tmp_path):
    env = Noise(Box(0, 255, (16, 16, 2), np.uint8), Box(-1, 1, (2,)))
    model = DefaultModelConfig(conv_filters=[[3, 4, 4]])
    module = DefaultPPOTorchRLModule(
        observation_space=env.observation_space, action_space=env.action_space, model_config=model
    )
    module.save_to_path(tmp_path)
    seen = np.stack([env.look() for _ in range(5)])
    theirs = module.forward_inference({"obs": torch.tensor(seen).float()})["action_dist_inputs"]
    with trusting_code():
        player = env.load(tmp_path)
    means = player.act(seen.reshape(5, -1), player.blank_memory(5), None).actions
    np.testing.assert_allclose(means, theirs[:, :2].detach(), atol=1e-3)


class OldMirrored(FullyConnectedNetwork):
    def forward(self, batch, state, lengths):
        return super().forward({"obs_flat": -batch["obs_flat"]}, state, lengths)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", [{"custom_model": "mirrored"}, {"use_lstm": True}])
def test_any_other_policy_of_the_old_api_stack_is_run_with_leave(tmp_path, model):
    ModelCatalog.register_custom_model("mirrored", OldMirrored)
    config = PPOConfig().api_stack(
        enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False
    )
    config.training(model={"fcnet_hiddens": [8], "lstm_cell_size": 4, **model})
    env = Noise(actions=Discrete(4), has_legal_moves=True)
    policy = PPOTorchPolicy(SEEN, env.action_space, config.to_dict())
    create_connectors_for_policy(policy, config)
    shake(policy.model)
    policy.export_checkpoint(str(tmp_path))
    with pytest.raises(InputError, match="--trust-code"):
        env.load(tmp_path)
    with trusting_code():
        player = pickle.loads(pickle.dumps(env.load(tmp_path)))
    state, memory = policy.get_initial_state(), player.blank_memory(1)
    for legal in some_legal(8, 4):
        seen = env.look()
        _, state, extras = policy.compute_single_action(seen, state, explore=False)
        decision = player.act(seen[None], memory, None, legal[None])
        (told,) = player.probabilities(seen[None], memory, legal[None])
        memory, theirs = decision.memory, np.where(legal, extras["action_dist_inputs"], -np.inf)
        assert decision.actions.item() == theirs.argmax()
        np.testing.assert_allclose(told, torch.tensor(theirs).softmax(0), atol=1e-5)


def test_a_start_that_rllib_ignored_is_not_applied(tmp_path):
    shifted = SEEN, Discrete(3, start=1)
    _, theirs = their_play(save(tmp_path, PPOConfig(), shifted))
    assert set(theirs) <= {0, 1, 2}
    with pytest.raises(InputError, match="ignores `start`"):
        Noise(*shifted).load(tmp_path)


def test_a_connector_that_changes_observations_is_refused(tmp_path):
    def connectors(*_, **__):
        return [PrevActionsPrevRewards(n_prev_rewards=1), FlattenObservations()]

    save(tmp_path, PPOConfig(), (SEEN, Discrete(2)), connectors).stop()
    with trusting_code(), pytest.raises(InputError, match="connector PrevActionsPrevRewards"):
        Noise(actions=Discrete(2)).load(tmp_path)


@pytest.mark.filterwarnings("ignore")
def test_a_policy_of_the_old_api_stack_acts_as_its_algorithm_does(tmp_path):
    config = PPOConfig().api_stack(
        enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False
    )
    config.environment(Noted, env_config={"spaces": (SEEN, LOPSIDED)}, disable_env_checking=True)
    config.env_runners(num_env_runners=0, observation_filter="MeanStdFilter", explore=False)
    config.training(model={"fcnet_hiddens": [8, 6]}, train_batch_size=STEPS, minibatch_size=5)
    algorithm = config.build_algo()
    policy = algorithm.get_policy()
    shake(policy.model)
    algorithm.env_runner.sample()
    policy.agent_connectors.in_eval()
    algorithm.save(str(tmp_path))
    Noted.notes.clear()
    algorithm.env_runner.sample()
    algorithm.stop()
    env = Noise()
    # The first action was chosen while the statistics still moved.
    assert_plays_alike(env, env.load(tmp_path), *zip(*Noted.notes[1:], strict=True))

    path = tmp_path / "policies/default_policy/policy_state.pkl"
    expected, state = env.load(tmp_path).fingerprint(), pickle.loads(path.read_bytes())
    filters = dict(state["connector_configs"]["agent"][1])["MeanStdObservationFilterAgentConnector"]
    for moments in filters["running_stats"]:  # as earlier versions of Ray named it
        moments["std_array"] = moments.pop("sum_sq_diff_array")
    path.write_bytes(cloudpickle.dumps(state))
    assert env.load(tmp_path).fingerprint() == expected
