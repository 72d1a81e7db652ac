"""Plays a seat with an ONNX model."""

import hashlib
import json
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rllib_aprl.arrays import Bools, Floats
from rllib_aprl.dice import Dice
from rllib_aprl.errors import InputError, RunError
from rllib_aprl.games import Seat
from rllib_aprl.policies import distributions
from rllib_aprl.policies.base import Decision, Player
from rllib_aprl.policies.importers import sidecar
from rllib_aprl.policies.importers.answers import checked_actions, rows_of, trial_observations
from rllib_aprl.policies.importers.messages import SAMPLED
from rllib_aprl.policies.importers.onnx_file import COPY_NAME
from rllib_aprl.policies.importers.onnx_fitting import fit, session_of
from rllib_aprl.policies.importers.onnx_inputs import listed
from rllib_aprl.policies.importers.onnx_wiring import SCORES, Wiring
from rllib_aprl.policies.onnx_graph import HIDDEN

_TRIAL_GAMES = 3
_IN_WORDS = {
    "action": "the action",
    "logits": "logits",
    "probabilities": "probabilities",
    "q_values": "Q-values, of which the best is taken",
    "gaussian": "means and log deviations",
    "squashed_gaussian": "a Gaussian that is squashed into the bounds",
}


class OnnxPlayer(Player):
    """The memory is the model's states, flattened and side by side."""

    def __init__(self, model: bytes, seat: Seat, file: Path, told: Wiring | None) -> None:
        self.model = model
        self.fit = fit(model, seat, file, told)
        self.wiring = self.fit.wiring
        self._seat = seat
        self._file = file
        self.memory_size = sum(self.fit.ports[name].size for name, _ in self.wiring.states)
        outputs = [described.name for described in self._session.get_outputs()]
        self.activation_keys = (HIDDEN,) if HIDDEN in outputs else ()
        self._try_out()

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_session"}

    def act(
        self, observations: Floats, memory: Floats, dice: Dice | None, legal: Bools | None = None
    ) -> Decision:
        try:
            return self._decide(observations, memory, dice)
        except Exception as error:  # onnxruntime's have no common base
            raise RunError(f"{self._file} failed in play: {error}") from error

    @property
    def rounds_by_batch(self) -> bool:  # type: ignore[override]
        return self._batched

    def activations(self, observations: Floats, decision: Decision) -> dict[str, Floats]:
        blank = self.blank_memory(len(observations))
        return {key: self._run((key,), observations, blank)[0] for key in self.activation_keys}

    def fingerprint(self) -> str:
        """Stored runs know a file that is wired as at first by its bytes alone."""
        wiring = b"" if self.fit.as_at_first else json.dumps(self.wiring.record).encode()
        return hashlib.sha256(self.model + wiring).hexdigest()

    def own_files(self) -> dict[str, bytes]:
        wiring = json.dumps(self.wiring.record, ensure_ascii=False).encode()
        return {COPY_NAME: self.model, COPY_NAME + sidecar.SUFFIX: wiring}

    @property
    def in_words(self) -> list[str]:
        wiring = self.wiring
        states = ", ".join(f"{listed([a])} from {listed([b])}" for a, b in wiring.states[:6])
        sampled = self.fit.draws or wiring.holds not in ("action", "q_values")
        return [
            f"the observation into {listed(wiring.observation)}",
            f"ones into {listed(wiring.ones)}" * bool(wiring.ones),
            f"the state {states}" * bool(states),
            f"{listed(wiring.output)} as {_IN_WORDS[wiring.holds]}",
            (SAMPLED if sampled else "never sampled") * self._repeatable,
            "it draws random numbers that no seed and no --deterministic reach"
            * (not self._repeatable),
            "rescaled from ±1 to the bounds" * wiring.rescale,
        ]

    @cached_property
    def _session(self) -> Any:
        return session_of(self.fit.runnable)

    def _try_out(self) -> None:
        """Many exports declare a batch axis, but have their example's size built in."""
        seen, blank = trial_observations(self._seat, _TRIAL_GAMES), self.blank_memory(_TRIAL_GAMES)
        self._batched = False
        try:
            memory = self._decide(seen, blank, None).memory
        except ValueError as error:
            raise InputError(
                f"{self._file} cannot play '{self._seat.name}' with {listed(self.wiring.output)} "
                f"read as `{self.wiring.holds}`: {error}. Check the game and seat, or correct that "
                f"in {sidecar.path_of(self._file)}."
            ) from error
        names = (*self.wiring.output, *filter(None, [self.wiring.mean_output]))
        dice = Dice.from_seed(0).fork(range(_TRIAL_GAMES))
        singly, again = (self._run(names, seen, memory, dice) for _ in range(2))
        self._repeatable = all(map(np.array_equal, singly, again))
        if any(port.games_axis is None for port in self.fit.ports.values()):
            return
        try:
            together = self._run_once(names, seen, memory, dice)
            # One that still draws its own random numbers can only be judged by its shapes.
            self._batched = all(
                one.shape == other.shape
                and (not self._repeatable or np.allclose(one, other, 1e-3, 1e-4))
                for one, other in zip(singly, together, strict=True)
            )
        except Exception:
            self._batched = False

    def _decide(
        self, observations: Floats, memory: Floats, dice: Dice | None, legal: Bools | None = None
    ) -> Decision:
        seat, wiring, games = self._seat, self.wiring, len(observations)
        names = (wiring.mean_output,) if wiring.mean_output and dice is None else wiring.output
        *answers, memory = self._run(names, observations, memory, dice)
        actions = answer = np.hstack(answers)
        distribution = None
        if wiring.holds in SCORES and seat.choices:
            scores = rows_of(answer, games, sum(seat.choices), "its scores")
            if wiring.holds == "probabilities":
                scores = np.log(np.maximum(scores, np.finfo(np.float32).tiny))
            distribution = None if wiring.holds == "q_values" else scores
            actions = distributions.choose(
                seat.choices, scores, None if distribution is None else dice
            )
        elif wiring.holds != "action":
            actions, log_std = np.split(answer, [seat.action_size], axis=1)
            squashed = wiring.holds == "squashed_gaussian"
            if squashed and len(answers) == 1:  # as RLlib's SAC does, after the graph
                log_std = log_std.clip(*distributions.SQUASHED_LOG_STD)
            if log_std.size and not wiring.rescale:
                distribution = np.hstack([actions, log_std])
            if log_std.size and dice is not None:
                actions = actions + np.exp(log_std) * dice.normal(seat.action_size)
            if squashed:
                actions = distributions.squash(actions, *seat.action_bounds)
        if wiring.rescale:
            low, high = seat.action_bounds
            actions = low + (high - low) * (actions + 1) / 2
        if not wiring.add_start:
            actions = actions - np.ravel(getattr(seat.original_spaces[1], "start", 0))
        return Decision(checked_actions(actions, games, seat), memory, distribution)

    def _run(
        self, names: tuple[str, ...], observations: Floats, memory: Floats, dice: Dice | None = None
    ) -> list[Floats]:
        """Those outputs and then the next memory, each with a row per game."""
        if self._batched:
            return self._run_once(names, observations, memory, dice)
        games = (slice(game, game + 1) for game in range(len(observations)))
        singly = [
            self._run_once(names, observations[game], memory[game], dice and Dice(dice.keys[game]))
            for game in games
        ]
        return [np.concatenate(rows) for rows in zip(*singly, strict=True)]

    def _run_once(
        self, names: tuple[str, ...], seen: Floats, memory: Floats, dice: Dice | None
    ) -> list[Floats]:
        states = [(self.fit.ports[name], output) for name, output in self.wiring.states]
        games, start = len(seen), 0
        feed = {sense.port.name: sense.feed(seen) for sense in self.fit.senses}
        feed |= {draw.port.name: draw.feed(games, dice) for draw in self.fit.draws}
        for port in (self.fit.ports[name] for name in self.wiring.ones):
            feed[port.name] = port.pack(np.ones((games, port.size)))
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
