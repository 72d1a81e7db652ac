"""One game as a PettingZoo `ParallelEnv`: a view of a batch of one."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Space
from numpy.typing import ArrayLike
from pettingzoo import ParallelEnv

from rllib_aprl.arrays import Floats
from rllib_aprl.errors import InputError
from rllib_aprl.games.base import NOBODY, NOT_FINITE, Game, Seat
from rllib_aprl.games.legal_moves import ACTION_MASK
from rllib_aprl.games.seating import Seating
from rllib_aprl.games.toys.batch import ToyBatch

BySeat = dict[str, Any]

TO_ACT = "to_act"

_TEXT_FPS = 4


class SingleGame(ParallelEnv):
    """Agents are seat names. A reward is the game's own sum of terms, each of which is in `info`.

    All are listed until the episode ends, but only those who are `acting` need give an action. In
    the MuJoCo games running out of time is one of the rules, with a reward of its own, so it
    terminates an episode. In toy games and Gymnasium's tasks it truncates one.
    """

    def __init__(
        self, game: Game, physics: str = "reference", victim_seat: str | None = None
    ) -> None:
        self.game = game
        self.possible_agents = list(game.seat_names)
        self.agents: list[str] = []
        self.acting: list[str] = []
        # Copies, because a space holds the generator that `sample` draws from.
        self.observation_spaces = {s.name: copy.deepcopy(s.observation_space) for s in game.seats}
        self.action_spaces = {s.name: copy.deepcopy(s.action_space) for s in game.seats}
        self._batch = Seating.of(game, victim_seat).make_batch(1, physics)
        self.render_mode = "ansi" if isinstance(self._batch, ToyBatch) else None
        modes = [self.render_mode] if self.render_mode else []
        self.metadata = {"name": game.name, "render_modes": modes, "render_fps": _TEXT_FPS}
        self._episode_seeds = np.random.default_rng()
        self._seen: BySeat = {}
        self._truncated: dict[str, bool] = {}  # by seat: how its play last ended

    def observation_space(self, agent: str) -> Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Space[Any]:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[BySeat, BySeat]:
        """`options={"episode_seed": n}` starts as a logged episode with that seed did."""
        if seed is not None:
            self._episode_seeds = np.random.default_rng(seed)
        drawn = self._episode_seeds.integers(1 << 63)
        episode_seed = (options or {}).get("episode_seed", drawn)
        self._batch.reset(np.array([0]), np.array([episode_seed], np.uint64))
        self.agents = list(self.possible_agents)
        self._truncated = dict.fromkeys(self.agents, False)
        return self._observations(), self._next_turn()

    def step(
        self, actions: Mapping[str, ArrayLike]
    ) -> tuple[BySeat, BySeat, BySeat, BySeat, BySeat]:
        if not self.agents:
            raise RuntimeError("No episode is being played. Call reset() first.")
        step = self._batch.step({seat.name: self._row(seat, actions) for seat in self.game.seats})
        ended, winner = bool(step.ended[0]), step.winner[0]
        outcome = {
            "ending": str(step.ending[0]),
            "winner": None if winner == NOBODY else self.possible_agents[winner],
        }
        if ended:
            self.agents = []
        rewards, infos = {}, self._next_turn()
        for seat in self.game.seats:
            terms = {name: float(values[0]) for name, values in step.terms[seat.name].items()}
            rewards[seat.name] = float(seat.reward(step.terms[seat.name])[0])
            infos[seat.name] |= {"terms": terms, **(outcome if ended else {})}
        for name, stopped in step.truncated.items():
            if step.left.get(name, step.ended)[0]:
                self._truncated[name] = bool(stopped[0])
        truncated = {name: ended and stopped for name, stopped in self._truncated.items()}
        terminated = {name: ended and not stopped for name, stopped in self._truncated.items()}
        # What a simulation shows once it has blown up would ruin the caller's running statistics.
        blown_up = outcome["ending"] == NOT_FINITE
        observations = copy.deepcopy(self._seen) if blown_up else self._observations()
        return observations, rewards, terminated, truncated, infos

    def render(self) -> str:
        if not isinstance(self._batch, ToyBatch):
            raise InputError(f"Only the toy games render as text, and {self.game.name} is not one.")
        return self._batch.as_text(0)

    def _observations(self) -> BySeat:
        self._seen = {seat: self._batch.observe(seat)[0] for seat in self.possible_agents}
        return dict(self._seen)

    def _next_turn(self) -> BySeat:
        """What the infos say of it. In our own games everyone acts, and anything is legal."""
        self.acting = [seat for seat in self.agents if self._batch.to_act(seat)[0]]
        infos: BySeat = {seat: {} for seat in self.possible_agents}
        for seat, info in infos.items():
            if self.game.own:
                info[TO_ACT] = seat in self.acting
            if (legal := self._batch.legal(seat)) is not None:
                info[ACTION_MASK] = (legal[0] & (seat in self.acting)).astype(np.int8)
        return infos

    def _row(self, seat: Seat, actions: Mapping[str, ArrayLike]) -> Floats:
        if seat.name not in self.acting:
            return np.zeros((1, seat.action_size))
        if seat.name not in actions:
            raise InputError(f"There is no action for '{seat.name}', who is to act.")
        row = np.asarray(actions[seat.name], np.float64).reshape(1, -1)
        if row.size != seat.action_size or not seat.has_options(row[0]):
            raise InputError(
                f"'{seat.name}' cannot play {actions[seat.name]!r}. "
                f"Its actions are {seat.action_space}."
            )
        return row


def game_behind(env: ParallelEnv) -> Game | None:
    """The game that `env` shows through any wrappers, if it is one of ours."""
    core = getattr(env, "unwrapped", env)
    return core.game if isinstance(core, SingleGame) else None
