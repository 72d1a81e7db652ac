"""Asks a Stable Baselines 3 policy of any class for its actions."""

import inspect
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Dict, Space

from rllib_aprl.arrays import Bools, Floats
from rllib_aprl.dice import Dice
from rllib_aprl.errors import InputError
from rllib_aprl.games.spaces import observation_in
from rllib_aprl.policies.base import one_hot
from rllib_aprl.policies.distributions import among_legal, masked, probabilities
from rllib_aprl.policies.importers.containers import Archive
from rllib_aprl.policies.importers.saved_spaces import ObservationView
from rllib_aprl.policies.importers.weights import Scaling

# The rest of what is saved is for training, and often cannot be unpickled by another Python.
_SETTINGS = ("policy_class", "policy_kwargs", "observation_space", "action_space", "use_sde")
_SCORING_LAYERS = ("action_net", "q_net", "quantile_net")


class Sb3Actor:
    """It asks about one game at a time, so that each has random numbers of its own."""

    def __init__(self, content: bytes, view: ObservationView, scaling: Scaling | None) -> None:
        archive = Archive(content)
        saved = archive.read_json("data")
        self._policy = _policy(saved, archive.read("policy.pth"))
        self._view, self._scaling = view, scaling
        self._space = _as_floats(self._policy.observation_space, view.seat.original_spaces[0])
        # State-dependent exploration keeps its noise for many steps, and is only for training.
        self._samples = not saved.get("use_sde")
        self._state_shape = getattr(self._policy, "lstm_hidden_state_shape", (0,))
        self.memory_size = 2 * int(np.prod(self._state_shape))

    def act(
        self, observations: Floats, memory: Floats, dice: Dice | None, legal: Bools | None = None
    ) -> Any:
        rows = observations[:, self._view.columns]
        rows = rows if self._scaling is None else self._scaling(rows)
        actions, states = [], []
        for game, row in enumerate(rows):
            if dice is not None:
                torch.default_generator.manual_seed(int(dice.keys[game]))
            state = tuple(memory[game].reshape(2, *self._state_shape)) if self.memory_size else None
            with self._keeping_to(None if legal is None else legal[game]) as options:
                action, state = self._policy.predict(
                    observation_in(self._space, row),
                    state,
                    deterministic=dice is None or not self._samples,
                    **options,
                )
            actions.append(np.ravel(action))
            states.append(np.ravel(state))
        return (np.stack(actions), np.stack(states)) if self.memory_size else np.stack(actions)

    def probabilities(self, observations: Floats, memory: Floats, legal: Bools) -> Floats | None:
        """From the logits that `predict` computes on its way. A DQN has none, and is greedy."""
        choices, logits = self._view.seat.choices or (), list[torch.Tensor]()
        if (layer := getattr(self._policy, _SCORING_LAYERS[0], None)) is None:
            if not any(hasattr(self._policy, name) for name in _SCORING_LAYERS):
                return None
            return one_hot(self.act(observations, memory, None, legal), choices)
        with layer.register_forward_hook(lambda _module, _inputs, scores: logits.append(scores)):
            self.act(observations, memory, None, legal)
        scores = torch.cat(logits).numpy()
        if scores.shape != legal.shape:
            return None
        return probabilities(choices, among_legal(scores, legal))

    @contextmanager
    def _keeping_to(self, legal: Bools | None) -> Iterator[dict[str, Any]]:
        """Gives arguments for `predict`. If that takes no mask, the options' scores get it."""
        layers = [getattr(self._policy, name, None) for name in _SCORING_LAYERS]
        layer = next((each for each in layers if each is not None), None)
        if (
            legal is not None
            and "action_masks" in inspect.signature(self._policy.predict).parameters
        ):
            yield {"action_masks": legal}
        elif legal is None or layer is None:
            yield {}
        else:
            allowed = torch.tensor(legal)

            def mask(_module: Any, _inputs: Any, scores: torch.Tensor) -> torch.Tensor:
                return masked(scores, allowed if scores.shape[-1] == len(allowed) else None)

            with layer.register_forward_hook(mask):
                yield {}


def _policy(saved: dict[str, Any], weights: bytes) -> Any:
    """As its algorithm makes it, which would also make buffers and need an environment."""
    try:
        from stable_baselines3.common.save_util import json_to_data
        from stable_baselines3.common.vec_env.patch_gym import _convert_space
    except ImportError as error:
        raise InputError(
            "This model is played by its own library: pip install stable-baselines3 sb3-contrib"
        ) from error
    settings = json_to_data(json.dumps({key: saved[key] for key in _SETTINGS if key in saved}))
    spaces = [_convert_space(settings[f"{side}_space"]) for side in ("observation", "action")]
    schedule = [] if "n_delta" in saved else [lambda _: 0.0]  # ARS has no optimiser
    options = ({"use_sde": True} if settings.get("use_sde") else {}) | settings["policy_kwargs"]
    options.pop("device", None)
    policy = settings["policy_class"](*spaces, *schedule, **options)
    policy.load_state_dict(torch.load(io.BytesIO(weights), "cpu", weights_only=True))
    return policy


def _as_floats(theirs: Space[Any], ours: Space[Any]) -> Space[Any]:
    """Boxes that can hold scaled numbers. A picture keeps the game's shape: `predict` turns it."""
    if isinstance(theirs, Dict):
        parts = ours.spaces if isinstance(ours, Dict) else {}
        return Dict([(k, _as_floats(part, parts.get(k, part))) for k, part in theirs.items()])
    if not isinstance(theirs, Box):
        return theirs
    shape = ours.shape if len(ours.shape or ()) == len(theirs.shape) == 3 else theirs.shape
    return Box(-np.inf, np.inf, shape)
