"""Plays a seat with an ONNX model."""

import hashlib
import json
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rllib_aprl.arrays import Bools, Floats
from rllib_aprl.dice import Dice
from rllib_aprl.errors import RunError
from rllib_aprl.games import Seat
from rllib_aprl.games.spaces import observation_in, observation_row
from rllib_aprl.policies import distributions
from rllib_aprl.policies.base import Decision, Player, of_games
from rllib_aprl.policies.exported import ONNX_COPY
from rllib_aprl.policies.importers import sidecar
from rllib_aprl.policies.importers.answers import checked_actions, rows_of
from rllib_aprl.policies.importers.messages import SAMPLED
from rllib_aprl.policies.importers.onnx_fitting import TrialError, fit, session_of
from rllib_aprl.policies.importers.onnx_inputs import listed
from rllib_aprl.policies.importers.onnx_wiring import SCORES, Wiring
from rllib_aprl.policies.networks import SQUASHED_LOG_STD, ActorCritic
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


def _made_up(seat: Seat) -> Floats:
    """Members of the observation's space that are unlike each other, with every move legal."""
    space, box = seat.original_spaces[0], seat.observation_space
    draws = np.random.default_rng(0).normal(size=(_TRIAL_GAMES, seat.observation_size))
    draws = (draws * (64 if box.dtype == np.uint8 else 1)).clip(box.low, box.high)
    rows = np.array([observation_row(space, observation_in(space, row)) for row in draws])
    rows[:, list(seat.legal_entries or ())] = 1
    return rows


class OnnxPlayer(Player):
    """The memory is the model's states, flattened and side by side."""

    def __init__(
        self,
        model: bytes,
        seat: Seat,
        file: Path,
        told: Wiring | None,
        trial: Floats | None = None,
        network: ActorCritic | None = None,
    ) -> None:
        """It is tried on the `trial` observations, or on made-up ones.

        `network` is the one that `model` was written from, if any.
        """
        self.model = model
        self.network = network
        self.trial = trial = _made_up(seat) if trial is None else trial
        self.fit = fit(model, seat, file, told, trial)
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
            return self._decide(observations, memory, dice, legal)
        except Exception as error:  # onnxruntime's have no common base
            raise RunError(f"{self._file} failed in play: {error}") from error

    def act_surely(
        self, observations: Floats, memory: Floats, dice: Dice | None, legal: Bools | None
    ) -> Decision | None:
        return super().act_surely(observations, memory, dice, legal) if self._repeatable else None

    def probabilities(
        self, observations: Floats, memory: Floats, legal: Bools | None
    ) -> Floats | None:
        """Not of a graph that samples by itself."""
        choices, wiring = self._seat.choices, self.wiring
        if not choices or self.fit.draws or wiring.mean_output or not self._repeatable:
            return None
        decision = self.act(observations, memory, None, legal)
        return distributions.probabilities_behind(choices, decision)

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
        return {ONNX_COPY: self.model, ONNX_COPY + sidecar.SUFFIX: wiring}

    @property
    def in_words(self) -> list[str]:
        wiring = self.wiring
        states = ", ".join(f"{listed([a])} from {listed([b])}" for a, b in wiring.states[:6])
        takes_legal = [port.name for port in self.fit.masks if self._seat.has_legal_moves]
        masks = [name for name in wiring.ones if name in takes_legal]
        ones = [name for name in wiring.ones if name not in takes_legal]
        sampled = self.fit.draws or wiring.holds not in ("action", "q_values")
        return [
            f"the observation into {listed(wiring.observation)}",
            self.fit.view.in_words,
            f"the legal moves into {listed(masks)}" * bool(masks),
            f"ones into {listed(ones)}" * bool(ones),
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
        seen, blank = self.trial, self.blank_memory(len(self.trial))
        self._batched = False
        try:
            memory = self._decide(seen, blank, None).memory
        except Exception as error:  # onnxruntime's have no common base
            raise TrialError(
                f"{self._file} cannot play '{self._seat.name}' with {listed(self.wiring.output)} "
                f"read as `{self.wiring.holds}`: {str(error)[-150:]}. Check the game and seat, or "
                f"correct that in {sidecar.path_of(self._file)}."
            ) from error
        names = (*self.wiring.output, *filter(None, [self.wiring.mean_output]))
        dice = Dice.from_seed(0).fork(range(len(seen)))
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
        *answers, memory = self._run(names, observations, memory, dice, legal)
        actions = answer = np.hstack(answers)
        distribution = None
        if wiring.holds in SCORES and seat.choices:
            scores = rows_of(answer, games, sum(seat.choices), "its scores")
            if wiring.holds == "probabilities":
                scores = np.log(np.maximum(scores, np.finfo(np.float32).tiny))
            if legal is not None:  # a legal option stays ahead, even with a score of minus infinity
                scores = distributions.among_legal(scores.clip(distributions.IMPOSSIBLE / 2), legal)
            distribution = None if wiring.holds == "q_values" else scores
            actions = distributions.choose(
                seat.choices, scores, None if distribution is None else dice
            )
        elif wiring.holds != "action":
            actions, log_std = np.split(answer, [seat.action_size], axis=1)
            squashed = wiring.holds == "squashed_gaussian"
            if squashed and len(answers) == 1:  # as RLlib's SAC does, after the graph
                log_std = log_std.clip(*SQUASHED_LOG_STD)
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
        self,
        names: tuple[str, ...],
        observations: Floats,
        memory: Floats,
        dice: Dice | None = None,
        legal: Bools | None = None,
    ) -> list[Floats]:
        """Those outputs and then the next memory, each with a row per game."""
        if self._batched:
            return self._run_once(names, observations, memory, dice, legal)
        singly = [
            self._run_once(names, *of_games(game, observations, memory, dice, legal))
            for game in np.arange(len(observations))[:, None]
        ]
        return [np.concatenate(rows) for rows in zip(*singly, strict=True)]

    def _run_once(
        self,
        names: tuple[str, ...],
        seen: Floats,
        memory: Floats,
        dice: Dice | None,
        legal: Bools | None = None,
    ) -> list[Floats]:
        states = [(self.fit.ports[name], output) for name, output in self.wiring.states]
        games, start = len(seen), 0
        feed = {sense.port.name: sense.feed(seen) for sense in self.fit.senses}
        feed |= {draw.port.name: draw.feed(games, dice) for draw in self.fit.draws}
        for port in (self.fit.ports[name] for name in self.wiring.ones):
            feed[port.name] = port.pack(np.ones((games, port.size)))
        for port in self.fit.masks:
            feed[port.name] = port.pack(np.ones((games, port.size)) if legal is None else legal)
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
