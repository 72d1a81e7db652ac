"""Works out which of an ONNX model's outputs is the policy, by the conventions of its exporter."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rllib_aprl.errors import InputError
from rllib_aprl.games import Seat
from rllib_aprl.policies import onnx_graph as names
from rllib_aprl.policies.base import actions_in_words
from rllib_aprl.policies.importers.onnx_inputs import ACTIONS, listed, plain
from rllib_aprl.policies.importers.onnx_tracing import Tracer
from rllib_aprl.policies.importers.onnx_wiring import SCORES, Holds, Wiring
from rllib_aprl.policies.importers.saved_spaces import has_start
from rllib_aprl.policies.importers.sidecar import way_out

# Layers, as their libraries call them.
_SB3_PPO, _SB3_VALUE, _SB3_DQN = "action_net", "value_net", r"q_net\.\d+|quantile_net\.\d+"
_SB3_SAC, _SB3_TD3 = r"latent_pi\.\d+", r"mu\.\d+"
_SB3_MANUAL_SAC = r"actor\.0\.0"  # its older manual exported `Sequential(latent_pi, mu)`
SB3 = f"{_SB3_PPO}|{_SB3_DQN}|{_SB3_SAC}|{_SB3_TD3}"
_RLLIB = r"_logits\._model\.0|_logits_branch\._model\.0|pi\.net\.mlp\.\d+"
_RLLIB_SAC, _RLLIB_DQN = r"pi_encoder\.net\.mlp\.\d+", r"af\.net\.mlp\.\d+"
_GODOT_PQN = r"network\.\d+"
_POLICY = f"{SB3}|{_RLLIB}|{_RLLIB_DQN}"

_DISTRIBUTION = "action_dist_inputs"  # in RLlib's new API stack
_NOT_POLICY = re.compile(rf"(state_?)?values?|vf.*|entropy|{names.HIDDEN}", re.IGNORECASE)
_SCORES_BY_NAME: dict[str, Holds] = {
    r".*(logits?|log_?probs|log_?probabilities)": "logits",
    r".*(probs|probabilities)": "probabilities",
    r"q|q_?(values?|vals)": "q_values",
}


@dataclass(frozen=True)
class Outputs:
    file: Path
    examples: Mapping[str, Any]  # for one game, of each output that is not a state
    inputs: Collection[str]
    tracer: Tracer
    seat: Seat
    ours: bool  # whether the graph was written here

    def wiring(self, told: Wiring) -> dict[str, Any]:
        """The fields that concern outputs."""
        given, seat = told.model_fields_set, self.seat
        found: dict[str, Any] = {"output": told.output} if told.output else self._chosen()
        name = found["output"][0]
        found["holds"] = holds = told.holds if "holds" in given else self._holds(found["output"])
        self._check_size(found["output"], holds)
        if "mean_output" in given:
            found["mean_output"] = told.mean_output
        scalable = not seat.choices and holds != "squashed_gaussian"
        if scalable and not np.allclose(seat.action_bounds, [[-1], [1]]):
            found["rescale"] = told.rescale if "rescale" in given else self._rescales(name, holds)
        if has_start(seat.original_spaces[1]):
            if "add_start" not in given:
                self._check_start(name, holds)
            found["add_start"] = told.add_start
        return found

    @property
    def _size(self) -> int:
        return self.seat.action_size

    def _named(self, *wanted: str) -> tuple[str, ...]:
        """All of them, or none."""
        by_name = {plain(name): name for name in self.examples}
        return tuple(by_name[name] for name in wanted) if set(wanted) <= set(by_name) else ()

    @property
    def _is_ml_agents(self) -> bool:
        return bool(self._named("version_number")) or "action_masks" in map(plain, self.inputs)

    def _has_rllib_port(self, name: str) -> bool:
        """Godot RL Agents gives its exports from other libraries these names too."""
        return name == _DISTRIBUTION or (name == "output" and "state_ins" in self.inputs)

    def _chosen(self) -> dict[str, Any]:
        if self._named("continuous_actions") or self._named("discrete_actions"):
            return self._of_ml_agents()
        for flag in self._named("is_continuous_control"):  # ML-Agents' first versions
            if (continuous := bool(self.examples[flag].any())) == bool(self.seat.choices):
                raise self._misfit(f"{'continuous' if continuous else 'discrete'} actions")
        groups: list[tuple[str, ...]] = [(names.LOGITS,)]
        if not self.seat.choices:
            groups = [(names.MEAN, names.LOG_STD), (names.PRE_TANH_MEAN, names.LOG_STD)]
        for group in (*groups, (_DISTRIBUTION,), *((name,) for name in ACTIONS)):
            if output := self._named(*group):
                return {"output": output}
        if len(candidates := self._candidates()) == 1:
            return {"output": tuple(candidates)}
        raise InputError(
            f"{self.file} does not show which of its outputs {listed(self.examples)} is the policy "
            f"for {self._actions}. Name it, or its means and log deviations as a list: "
            + way_out(self.file, "output", candidates[0][:40] if candidates else "NAME")
        )

    def _candidates(self) -> list[str]:
        found, uses = list(self.examples), self.tracer.uses
        shapes = [example.shape for example in self.examples.values()]
        if len(found) == 1 or (shapes[1:] == [(1, 1), (1,)] and uses(found[0], _SB3_PPO)):
            return found[:1]  # PPO's actions, values and log probabilities
        found = [name for name in found if uses(name, _POLICY)] or [
            name
            for name in found
            if not uses(name, _SB3_VALUE)
            and not _NOT_POLICY.fullmatch(name)
            and not self.tracer.upstream(name).isdisjoint(self.inputs)
        ]
        return found if len(found) == 1 else [name for name in found if self._fits(name)]

    def _fits(self, name: str) -> bool:
        example, choices = self.examples[name], self.seat.choices
        if not choices:
            return example.dtype.kind == "f" and example.size in (self._size, 2 * self._size)
        whole = example.dtype.kind in "iu" or self.tracer.operators(name) == {"ArgMax"}
        return bool(example.size == (self._size if whole else sum(choices)))

    def _of_ml_agents(self) -> dict[str, Any]:
        if self._named("continuous_actions", "discrete_actions"):
            raise InputError(
                f"{self.file} has both continuous and discrete actions, which cannot be played "
                "here yet. Wrap it in a Python object with an `act` method."
            )
        kind = "discrete" if self._named("discrete_actions") else "continuous"
        output, mean = (self._named(f"{p}{kind}_actions") for p in ("", "deterministic_"))
        theirs: Any = self.examples[output[0]].size
        if kind == "discrete":
            # Before version 3, this held only the sum of the branches' options.
            shape = [self.examples[n] for n in self._named("discrete_action_output_shape")]
            theirs = tuple(np.ravel(shape).astype(int).tolist()[:20])
            if self.seat.choices and theirs in ((), (sum(self.seat.choices),)):
                theirs = self.seat.choices
        if theirs != (self.seat.choices[:20] if self.seat.choices else self._size):
            raise self._misfit(actions_in_words(theirs))
        # SAC's deterministic output lacks the tanh that its samples pass through.
        if not mean or self.tracer.operators(output[0]) == {"Tanh"}:
            return {"output": output}
        return {"output": output, "mean_output": mean[0]}

    def _holds(self, output: tuple[str, ...]) -> Holds:
        name, choices = output[0], self.seat.choices
        size, operators = self.examples[name].size, self.tracer.operators(name)
        linear = operators <= {"Gemm", "MatMul"}

        def uses(*layers: str) -> bool:
            return self.tracer.uses(name, "|".join(layers))

        if choices:
            if size != sum(choices) or size == self._size:
                return "action"
            return self._scores(name)
        squashed = name == names.PRE_TANH_MEAN or uses(_SB3_SAC, _RLLIB_SAC)
        rllib = uses(_RLLIB) or (self._has_rllib_port(name) and not uses(SB3))
        if len(output) == 2 or (rllib and size == 2 * self._size) or (linear and uses(_RLLIB)):
            return "squashed_gaussian" if squashed else "gaussian"
        if linear and (squashed or uses(_SB3_MANUAL_SAC)):
            if squashed:
                return "squashed_gaussian"
            raise self._doubt(
                name, "is the action or SAC's mean before its tanh", "squashed_gaussian", "action"
            )
        if size == 2 * self._size and not uses(SB3) and name not in ACTIONS:
            raise self._doubt(
                name, "has means and then log deviations", "gaussian", "squashed_gaussian"
            )
        return "action"

    def _scores(self, name: str) -> Holds:
        operators, uses = self.tracer.operators(name), self.tracer.uses
        if operators in ({"Softmax"}, {"LogSoftmax"}) and name != names.LOGITS:
            return "probabilities" if "Softmax" in operators else "logits"
        for pattern, holds in _SCORES_BY_NAME.items():
            if re.fullmatch(pattern, plain(name), re.IGNORECASE):
                return holds
        rllib = self._has_rllib_port(name)
        if uses(name, f"{_SB3_DQN}|{_RLLIB_DQN}") or (rllib and uses(name, _GODOT_PQN)):
            return "q_values"
        if rllib or self._is_ml_agents or uses(name, f"{_SB3_PPO}|{_RLLIB}"):
            return "logits"
        question = "has logits or probabilities to sample, or Q-values of which the best is taken"
        raise self._doubt(name, question, *SCORES)

    def _rescales(self, name: str, holds: Holds) -> bool:
        uses = self.tracer.uses
        if self.ours or self._is_ml_agents:
            return False
        if holds == "gaussian":  # as `normalize_actions` does, which is RLlib's default
            return uses(name, _RLLIB) or self._has_rllib_port(name)
        squashed = self.tracer.operators(name) == {"Tanh"}
        if squashed and uses(name, f"{SB3}|{_SB3_MANUAL_SAC}"):
            return True
        if squashed or uses(name, _RLLIB):
            raise InputError(
                f"{self.file} may answer on a scale from -1 to 1, and does not show whether that "
                f"stands for the bounds of '{self.seat.name}'. Say `true` if so, or else `false`: "
                + way_out(self.file, "rescale", True)
            )
        return False

    def _check_start(self, name: str, holds: Holds) -> None:
        """A score for each option is plain, unless it comes from a library that ignores `start`."""
        library = self.tracer.uses(name, _POLICY) or self._has_rllib_port(name)
        if not self.ours and (holds == "action" or library):
            raise InputError(
                f"{self.file} does not show whether the `start` of {self.seat.original_spaces[1]} "
                "is to be added to its answers. Say `true` if so, or `false` if the game took them "
                f"as they are: {way_out(self.file, 'add_start', True)}"
            )

    def _check_size(self, output: tuple[str, ...], holds: Holds) -> None:
        size, choices = sum(self.examples[name].size for name in output), self.seat.choices
        wanted = {
            "action": [self._size],
            **{each: [sum(choices)] if choices else [] for each in SCORES},
            "gaussian": [] if choices else [2 * self._size],
            "squashed_gaussian": [] if choices else [self._size, 2 * self._size],
        }
        if size not in wanted[holds]:
            raise self._misfit(f"{size:,} numbers in {listed(output)}, read as `{holds}`")

    @property
    def _actions(self) -> str:
        return actions_in_words(self.seat.choices or self._size)

    def _misfit(self, theirs: str) -> InputError:
        return InputError(
            f"{self.file} has {theirs}, but '{self.seat.name}' has {self._actions}. If this is the "
            "game and seat that it was trained for, name its policy's `output` and what that "
            f"`holds`, as in: {way_out(self.file, 'output', 'NAME')}"
        )

    def _doubt(self, name: str, question: str, *kinds: str) -> InputError:
        return InputError(
            f"{self.file} does not show whether its output {listed([name])} {question}. Say "
            f"{' or '.join(f'`{kind}`' for kind in kinds)}: "
            + way_out(self.file, "holds", kinds[0])
        )
