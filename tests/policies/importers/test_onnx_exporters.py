"""Each exporter's files act as its own library does."""

import numpy as np
import onnx
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple
from ray.rllib.algorithms.ppo import PPOConfig, PPOTorchPolicy
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from ray.rllib.algorithms.sac.torch.default_sac_torch_rl_module import DefaultSACTorchRLModule
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from stable_baselines3 import DQN, SAC, TD3
from torch import nn

from rllib_aprl.errors import InputError
from rllib_aprl.policies.exported import export_policy
from rllib_aprl.policies.onnx_export import onnx_model
from tests.foreign import (
    LOPSIDED,
    SEEN,
    Computing,
    Noise,
    sampled_actions,
    save_sb3,
    shake,
    torch_to_onnx,
)

pytestmark = pytest.mark.filterwarnings("ignore")

UNIT = Box(-1, 1, (2,))
MANY = 4000


def export(path, function, inner, outputs=None, **inputs):
    inputs = inputs or {"input": torch.zeros(1, 5)}
    torch_to_onnx(path, Computing(function, inner), inputs, outputs, len(inputs) > 1)
    return path


def assert_spread_alike(ours, theirs):
    theirs = np.reshape(theirs, ours.shape)
    assert theirs.std(0).all()
    np.testing.assert_allclose((ours.mean(0) - theirs.mean(0)) / theirs.std(0), 0, atol=0.1)
    np.testing.assert_allclose(ours.std(0), theirs.std(0), rtol=0.1)


def whole(policy, seen):
    return policy(seen, deterministic=True)


def heads(policy, seen):
    """As the older manual has it, but with the value first."""
    actor, critic = policy.mlp_extractor(seen)
    return policy.value_net(critic), policy.action_net(actor)


@pytest.mark.parametrize(
    ("actions", "function", "settings"),
    [
        (Box(-2, 2, (1,)), whole, {}),
        (Box(-2, 2, (1,)), heads, {}),
        (MultiDiscrete([3, 2]), whole, {}),
        (LOPSIDED, whole, {"normalise": {}}),
        (LOPSIDED, lambda p, x: p.actor(x, deterministic=True), {"algorithm": SAC}),
        (LOPSIDED, lambda p, x: p.actor.mu(p.actor.latent_pi(x)), {"algorithm": SAC}),
        (LOPSIDED, whole, {"algorithm": TD3}),
        (Discrete(4), whole, {"algorithm": DQN}),
        (Discrete(4), lambda p, x: p.q_net(x), {"algorithm": DQN}),
    ],
    ids=["ppo", "heads", "choices", "statistics", "sac", "sac's mean", "td3", "dqn", "q-values"],
)
def test_stable_baselines3s_exports(tmp_path, actions, function, settings):
    env = Noise(actions=actions)
    model, shown = save_sb3(tmp_path, env, **settings)
    player = env.load(export(tmp_path / "p.onnx", function, model.policy))
    export_policy(tmp_path / "copy", player, env.game, env.seat, None)
    onnx.save(onnx_model(player, "", env.game, env.seat), tmp_path / "export.onnx")
    seen = np.stack([env.look() for _ in range(50)])
    theirs = model.predict(shown(seen), deterministic=True)[0].reshape(len(seen), -1)
    assert len(np.unique(theirs, axis=0)) > 1
    for twin in (player, env.load(tmp_path / "copy"), env.load(tmp_path / "export.onnx")):
        ours = sampled_actions(twin, seen).clip(*env.seat.action_bounds)
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_a_graph_that_normalises_is_not_given_the_statistics_beside_it(tmp_path):
    env = Noise()
    model, _ = save_sb3(tmp_path, env, normalise={})
    path = export(tmp_path / "p.onnx", lambda p, x: whole(p, (x - 2) / 3), model.policy)
    seen = np.stack([env.look() for _ in range(50)])
    theirs = model.predict((seen - 2) / 3, deterministic=True)[0]
    np.testing.assert_allclose(env.mean_actions(env.load(path), seen), theirs, atol=1e-5)


@pytest.mark.parametrize(
    ("actions", "settings", "godot"),
    [(LOPSIDED, {"algorithm": SAC}, False), (Discrete(4), {}, False), (Discrete(4), {}, True)],
)
def test_stable_baselines3s_exports_that_sample(tmp_path, actions, settings, godot):
    env, path = Noise(actions=actions), tmp_path / "p.onnx"
    model, _ = save_sb3(tmp_path, env, **settings)
    if godot:
        ports = {"obs": torch.zeros(1, 5), "state_ins": torch.zeros(1, 1)}
        outputs = ["output", "state_outs"]
        export(path, lambda p, x, state: (heads(p, x)[1], state), model.policy, outputs, **ports)
    else:
        export(path, lambda p, x: p(x, deterministic=False), model.policy)
    player, seen = env.load(path), np.tile(env.look() / 10, (MANY, 1))
    assert_spread_alike(sampled_actions(player, seen), model.predict(seen)[0])
    theirs = model.predict(seen[:1], deterministic=True)[0].reshape(1, -1)
    np.testing.assert_allclose(env.mean_actions(player, seen[:1]), theirs, atol=1e-5)


def in_bounds(actions, space):
    """As RLlib's `normalize_actions` does."""
    actions = np.asarray(actions)
    if isinstance(space, Box):
        return (space.low + (actions + 1) / 2 * (space.high - space.low)).clip(
            space.low, space.high
        )
    return actions


@pytest.mark.parametrize("actions", [LOPSIDED, MultiDiscrete([3, 2])])
def test_the_export_of_rllibs_old_api_stack(tmp_path, actions):
    config = PPOConfig().api_stack(
        enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False
    )
    policy = PPOTorchPolicy(SEEN, actions, config.training(model={"fcnet_hiddens": [8]}).to_dict())
    shake(policy.model)
    policy.export_model(str(tmp_path), onnx=14)
    env = Noise(actions=actions)
    player, seen = env.load(tmp_path), np.tile(env.look() / 10, (MANY, 1))
    ours = sampled_actions(player, seen).clip(*env.seat.action_bounds)
    assert_spread_alike(ours, in_bounds(policy.compute_actions(seen)[0], actions))
    theirs = in_bounds(policy.compute_actions(seen[:2], explore=False)[0], actions)
    np.testing.assert_allclose(env.mean_actions(player, seen[:2]), theirs, atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "actions", "outputs"),
    [
        (DefaultPPOTorchRLModule, LOPSIDED, ["action_dist_inputs"]),
        (DefaultPPOTorchRLModule, Discrete(8), None),  # as many options as embeddings
        (DefaultSACTorchRLModule, LOPSIDED, ["action_dist_inputs"]),
    ],
)
def test_the_export_of_rllibs_new_api_stack(tmp_path, kind, actions, outputs):
    def forward(module, seen):
        if outputs is None:  # the embeddings, and then the logits
            return tuple(module({"obs": seen}).values())
        return module.forward_inference({"obs": seen})["action_dist_inputs"]

    settings = vars(DefaultModelConfig(fcnet_hiddens=[8])) | {"twin_q": False}
    module = kind(observation_space=SEEN, action_space=actions, model_config=settings)
    shake(module)
    env = Noise(actions=actions)
    player = env.load(export(tmp_path / "p.onnx", forward, module, outputs))
    seen = np.tile(env.look() / 10, (MANY, 1))
    inputs = module.forward_exploration({"obs": torch.tensor(seen)})["action_dist_inputs"]
    theirs = module.get_exploration_action_dist_cls().from_logits(inputs).sample()
    ours = sampled_actions(player, seen).clip(*env.seat.action_bounds)
    assert_spread_alike(ours, in_bounds(theirs, actions))


def test_godots_q_network_has_rllibs_ports_and_is_not_sampled(tmp_path):
    inner = nn.ModuleDict({"network": nn.Sequential(nn.Linear(5, 4))})
    ports = {"obs": torch.zeros(1, 5), "state_ins": torch.zeros(1, 1)}
    outputs = ["output", "state_outs"]
    export(tmp_path / "p.onnx", lambda f, x, s: (f["network"](x), s), inner, outputs, **ports)
    seen = torch.randn(50, 5)
    ours = sampled_actions(Noise(actions=Discrete(4)).load(tmp_path), seen.numpy())
    np.testing.assert_array_equal(ours, inner["network"](seen).argmax(1, keepdim=True))


def unity(path, heads, memory=False):
    """Two sensors. `heads` makes the action outputs, by name, from 5 numbers and the masks."""

    def forward(layer, first, second, masks, *remembered):
        scores = layer(torch.cat([first, second], 1)) + sum(each[:, 0] for each in remembered)
        following = [scores[:, None] / 2] * memory
        return torch.tensor([3.0]), torch.tensor([0.0]), *heads(scores, masks).values(), *following

    torch.manual_seed(0)
    layer, five = nn.Linear(5, 5), torch.ones(1, 5)
    inputs = {"obs_0": torch.zeros(1, 2), "obs_1": torch.zeros(1, 3), "action_masks": five}
    inputs |= {"recurrent_in": torch.zeros(1, 1, 5)} if memory else {}
    outputs = ["version_number", "memory_size", *heads(five, five), *["recurrent_out"] * memory]
    torch.onnx.export(
        Computing(forward, layer),
        tuple(inputs.values()),
        path,
        dynamo=False,
        input_names=list(inputs),
        output_names=outputs,
        dynamic_axes={name: {0: "batch"} for name in inputs},
    )
    return lambda seen: layer(torch.tensor(seen)).detach()


def branches(scores, masks):
    return [part.softmax(1) for part in (scores * masks - 1e8 * (1 - masks)).split([3, 2], 1)]


def discrete(scores, masks):
    return {
        "discrete_actions": torch.cat([p.multinomial(1) for p in branches(scores, masks)], 1),
        "discrete_action_output_shape": torch.tensor([[3.0, 2.0]]),
    }


def log_probabilities(name):
    return lambda *given: {name: (torch.cat(branches(*given), 1) + 1e-7).log()}


@pytest.mark.parametrize(
    "heads", [discrete, *map(log_probabilities, ("discrete_actions", "action"))]
)
def test_ml_agents_branches_of_each_version(tmp_path, heads):
    env = Noise(Tuple([Box(-1, 1, (2,)), Box(-1, 1, (3,))]), MultiDiscrete([3, 2]))
    scores = unity(tmp_path / "p.onnx", heads)
    player, seen = env.load(tmp_path), env.rows([env.look()] * MANY)
    chances = branches(scores(seen), 1)
    assert_spread_alike(
        sampled_actions(player, seen), np.hstack([p.multinomial(1) for p in chances])
    )
    best = np.stack([p.argmax(1) for p in chances], 1)
    np.testing.assert_array_equal(env.mean_actions(player, seen), best)


@pytest.mark.parametrize("squash", [lambda a: a.clamp(-3, 3) / 3, torch.tanh], ids=["ppo", "sac"])
def test_ml_agents_continuous_actions_with_a_memory(tmp_path, squash):
    def continuous(scores, masks):
        mean = scores[:, :2]
        return {
            "continuous_actions": squash(mean + torch.randn_like(mean)),
            "deterministic_continuous_actions": mean if squash is torch.tanh else squash(mean),
        }

    env = Noise(Dict(rays=Box(-1, 1, (3,)), speed=Box(-1, 1, (2,))), UNIT)
    scores = unity(tmp_path / "p.onnx", continuous, memory=True)
    player, carried = env.load(tmp_path), 0
    memory = player.blank_memory(4)
    for _ in range(3):
        seen = env.rows([env.look() for _ in range(4)])
        decision = player.act(seen, memory, None)
        theirs = scores(np.roll(seen, 2, axis=1)) + carried
        memory, carried = decision.memory, theirs / 2
        np.testing.assert_allclose(decision.actions, squash(theirs[:, :2]), atol=1e-5)
    assert sampled_actions(player, seen[[0] * 50]).std(0).min() > 0.1


@pytest.mark.parametrize(
    ("heads", "actions", "message"),
    [
        (
            discrete,
            MultiDiscrete([2, 3]),
            "among 3 x 2 options, but 'solo' has a choice among 2 x 3",
        ),
        (
            lambda s, m: discrete(s, m) | {"continuous_actions": s[:, :2]},
            UNIT,
            "both continuous and discrete actions, which cannot be played here",
        ),
    ],
)
def test_ml_agents_actions_that_the_seat_lacks_are_refused(tmp_path, heads, actions, message):
    unity(tmp_path / "p.onnx", heads)
    with pytest.raises(InputError, match=message):
        Noise(actions=actions).load(tmp_path)


def test_a_command_says_once_how_a_file_is_played(command, tmp_path):
    env = Noise(Box(-8, 8, (3,)), Box(-2, 2, (1,)))
    model, _ = save_sb3(tmp_path, env, SAC, normalise={})
    path = export(tmp_path / "p.onnx", whole, model.policy, ["out"], input=torch.zeros(1, 3))
    status, _, said = command("score", "Pendulum-v1", "--player", path, "--episodes", 1)
    (line,) = (line for line in said.splitlines() if "Playing" in line)
    assert status == 0
    for part in (
        "vec_normalize.pkl",
        "'input'",
        "'out' as the action",
        "never sampled",
        "rescaled",
    ):
        assert part in line
