"""Plays a seat with an ONNX model."""

import hashlib
from functools import cached_property
from typing import Any

import numpy as np
import onnxruntime

from rllib_aprl.arrays import Floats
from rllib_aprl.dice import Dice
from rllib_aprl.errors import InputError, RunError
from rllib_aprl.games import Seat
from rllib_aprl.policies import distributions
from rllib_aprl.policies.base import Decision, Player
from rllib_aprl.policies.importers.answers import checked_actions, rows_of, trial_observations
from rllib_aprl.policies.importers.onnx_file import COPY_NAME
from rllib_aprl.policies.importers.onnx_wiring import Wiring
from rllib_aprl.policies.onnx_graph import HIDDEN, LOGITS, PRE_TANH_MEAN

_TRIAL_GAMES = 3
_FATAL_ONLY = 4  # its errors are raised too


class OnnxPlayer(Player):
    """The memory is the model's states, flattened and side by side."""

    def __init__(self, model: bytes, seat: Seat, source: str) -> None:
        self.model = model
        self._seat = seat
        self._source = source
        self._wiring = Wiring.of(self._session, seat, source)
        self.memory_size = sum(port.size for port, _ in self._wiring.states)
        outputs = [described.name for described in self._session.get_outputs()]
        self.activation_keys = (HIDDEN,) if HIDDEN in outputs else ()
        self._try_out()

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_session"}

    def act(self, observations: Floats, memory: Floats, dice: Dice | None) -> Decision:
        try:
            return self._decide(observations, memory, dice)
        except Exception as error:  # onnxruntime's have no common base
            raise RunError(f"{self._source} failed in play: {error}") from error

    def activations(self, observations: Floats, decision: Decision) -> dict[str, Floats]:
        memory = self.blank_memory(len(observations))
        return {key: self._run((key,), observations, memory)[0] for key in self.activation_keys}

    def fingerprint(self) -> str:
        return hashlib.sha256(self.model).hexdigest()

    def own_files(self) -> dict[str, bytes]:
        return {COPY_NAME: self.model}

    @cached_property
    def _session(self) -> Any:
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # As for networks: sums that round alike everywhere, and no threads that spin.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = _FATAL_ONLY
        options.add_session_config_entry("session.load_model_format", "ONNX")
        return onnxruntime.InferenceSession(
            self.model, options, providers=["CPUExecutionProvider"], enable_fallback=False
        )

    def _try_out(self) -> None:
        """Many exports declare a batch axis, but have their example's size built in."""
        seen, blank = trial_observations(self._seat, _TRIAL_GAMES), self.blank_memory(_TRIAL_GAMES)
        self._batched = False
        try:
            memory = self._decide(seen, blank, None).memory
        except ValueError as error:
            raise InputError(
                f"{self._source} cannot play '{self._seat.name}': {error}. Name the game and seat "
                "that it was trained for."
            ) from error
        singly, again = (self._run(self._wiring.answers, seen, memory) for _ in range(2))
        if not self._wiring.takes_batches:
            return
        try:
            together = self._run_once(self._wiring.answers, seen, memory)
            # One that draws its own random numbers can only be judged by its shapes.
            random = not all(map(np.array_equal, singly, again))
            self._batched = all(
                one.shape == other.shape and (random or np.allclose(one, other, 1e-3, 1e-4))
                for one, other in zip(singly, together, strict=True)
            )
        except Exception:
            self._batched = False

    def _decide(self, observations: Floats, memory: Floats, dice: Dice | None) -> Decision:
        seat, games, names = self._seat, len(observations), self._wiring.answers
        *answers, memory = self._run(names, observations, memory)
        if len(answers) == 2:
            mean, log_std = (rows_of(a, games, seat.action_size, "its outputs") for a in answers)
            actions = mean
            if dice is not None:
                actions = mean + np.exp(log_std) * dice.normal(seat.action_size)
            if names[0] == PRE_TANH_MEAN:
                actions = distributions.squash(actions, *seat.action_bounds)
            return Decision(checked_actions(actions, games, seat), memory, np.hstack(answers))
        if seat.choices and answers[0].shape[1] == sum(seat.choices) != seat.action_size:
            # Scores of another name may be Q-values or probabilities, so the best is taken.
            scores, sampled = (
                rows_of(answers[0], games, sum(seat.choices), "scores"),
                LOGITS in names,
            )
            actions = distributions.choose(seat.choices, scores, dice if sampled else None)
            return Decision(actions, memory, scores if sampled else None)
        return Decision(checked_actions(answers[0], games, seat), memory)

    def _run(self, names: tuple[str, ...], observations: Floats, memory: Floats) -> list[Floats]:
        """Those outputs and then the next memory, each with a row per game."""
        if self._batched:
            return self._run_once(names, observations, memory)
        pairs = zip(observations[:, None], memory[:, None], strict=True)
        singly = [self._run_once(names, *pair) for pair in pairs]
        return [np.concatenate(rows) for rows in zip(*singly, strict=True)]

    def _run_once(self, names: tuple[str, ...], seen: Floats, memory: Floats) -> list[Floats]:
        states, games, start = self._wiring.states, len(seen), 0
        feed = {sense.port.name: sense.feed(seen) for sense in self._wiring.senses}
        for port, _ in states:
            feed[port.name] = port.pack(memory[:, start : start + port.size])
            start += port.size
        results = self._session.run([*names, *(name for _, name in states)], feed)
        answers = [
            np.asarray(each, np.float32).reshape(games, -1) for each in results[: len(names)]
        ]
        following = zip(states, results[len(names) :], strict=True)
        parts = [port.unpack(values, games) for (port, _), values in following]
        return [*answers, np.hstack(parts) if parts else memory]
