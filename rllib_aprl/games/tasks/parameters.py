"""The parameters of a Gymnasium task: its MuJoCo model's, its attributes and its constants."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium.envs.classic_control.cartpole import CartPoleEnv

from rllib_aprl.games.mujoco.model_parameters import ModelParameters, field_of
from rllib_aprl.games.parameters import Parameter, unknown_parameter

_ONLY_ROW = np.zeros(1, np.int64)


class TaskParameters:
    def __init__(self, name: str, env: gymnasium.Env[Any, Any]) -> None:
        """`env` is unwrapped, has never been reset, and keeps the defaults."""
        self._name = name
        model = getattr(env, "model", None)
        self._model = ModelParameters(model) if isinstance(model, mujoco.MjModel) else None
        self._module = vars(sys.modules[type(env).__module__])
        own = {key: value for kind in type(env).__mro__[::-1] for key, value in vars(kind).items()}
        # A MuJoCo task's attributes are about its rendering and its clock.
        attributes = {} if self._model else own | vars(env)
        constants = {key: value for key, value in self._module.items() if key.isupper()}
        self._attributes = _numbers(attributes, (int, float))
        self._constants = _numbers(constants, (float,))

    def find(self, name: str) -> Parameter:
        if self._model and (parameter := self._model.find(name)):
            return parameter
        numbers = self._constants | self._attributes
        if name not in numbers:
            kinds = self._model.kinds if self._model else []
            raise unknown_parameter(self._name, name, [*kinds, *numbers])
        return Parameter(name, numbers[name][1], frozenset([name]))

    def write(self, env: Any, values: Mapping[str, float]) -> dict[str, float]:
        """Before a reset of the unwrapped `env`. Returns the constants for `in_force`."""
        constants = {}
        for name, value in values.items():
            if self._model and self._model.find(name):
                self._model.write(
                    lambda field: field_of(env.model, field)[None],
                    _ONLY_ROW,
                    name,
                    np.array([value]),
                )
            elif name in self._attributes:
                setattr(env, self._attributes[name][0], value)
            else:
                constants[self._constants[name][0]] = value
        if isinstance(env, CartPoleEnv):  # its constructor works these out, and its step uses them
            env.total_mass = values.get("total_mass", env.masspole + env.masscart)
            env.polemass_length = values.get("polemass_length", env.masspole * env.length)
        if self._model:
            mujoco.mj_setConst(env.model, env.data)
        return constants

    @contextmanager
    def in_force(self, constants: Mapping[str, float]) -> Iterator[None]:
        """All environments share their module's constants, so each has them only for its turn."""
        before = {key: self._module[key] for key in constants}
        self._module.update(constants)
        try:
            yield
        finally:
            self._module.update(before)


def _numbers(members: Mapping[str, Any], kinds: tuple[type, ...]) -> dict[str, tuple[str, float]]:
    """By its name in lower case, each public number's own name and value."""
    return {
        key.lower(): (key, float(value))
        for key, value in members.items()
        if type(value) in kinds and not key.startswith("_")
    }
