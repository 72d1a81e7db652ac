"""A game in which every result can be worked out by hand.

Each player sees the other's last action, a tag that is fixed for the episode, and the step. The
copier wins if its last action is near the poser's one before. It is the victim and sits second.
"""

import numpy as np
import torch
from gymnasium.spaces import Box

from rllib_aprl.dice import Dice
from rllib_aprl.games import NOBODY, Game, GameBatch, Seat, Step
from rllib_aprl.policies.exported import export_policy
from rllib_aprl.policies.network_player import NetworkPlayer
from rllib_aprl.policies.networks import NOISELESS, ActorCritic, NetworkSpec
from tests.support import finished_run

DEFAULT_POSE = 0.5
OFFSET = 10  # a network's hidden layer is its observation plus this


def tags(seeds):
    return Dice(np.asarray(seeds, np.uint64).reshape(-1)).uniform(0, 1, 1)[:, 0]


def length(tag):
    return 2 + (5 * tag).astype(int)


class Mirror(GameBatch):
    def __init__(self, game, size, physics, threads):
        super().__init__(game, size)
        self.tags, self.steps = np.zeros(size), np.zeros(size, int)
        self.poses = {seat: np.zeros((size, 1)) for seat in game.seat_names}

    def reset(self, slots, seeds):
        self.tags[slots], self.steps[slots] = tags(seeds), 0
        for poses in self.poses.values():
            poses[slots] = DEFAULT_POSE

    def _take_state(self, source, slots):
        self.tags, self.steps = source.tags[slots], source.steps[slots]
        self.poses = {seat: poses[slots] for seat, poses in source.poses.items()}

    def observe(self, seat):
        return self.observe_disguised(seat, lambda true, default: true)

    def observe_disguised(self, seat, disguise):
        pose = self.poses["poser" if seat == "copier" else "copier"]
        shown = disguise(pose, np.array([DEFAULT_POSE]))
        return np.column_stack([shown, self.tags, self.steps]).astype(np.float32)

    def step(self, actions, playing=None):
        playing = np.ones(self.size, bool) if playing is None else playing
        self.steps += playing
        ended = playing & (self.steps == length(self.tags))
        copied = np.abs(actions["copier"] - self.poses["poser"])[:, 0] < 0.1
        self.poses = {seat: np.array(actions[seat], float) for seat in self.poses}
        prize = ended * np.where(copied, 1.0, -1.0)
        ticks = {"tick": 0.25 * playing, "hint": 100.0 * playing}
        terms = {"poser": {"outcome": -prize, **ticks}, "copier": {"outcome": prize, **ticks}}
        ending = np.where(ended, np.where(copied, "copied", "missed"), "")
        return Step(terms, ending, np.where(ended, copied.astype(int), NOBODY), copied & ended)


SPACES = Box(-np.inf, np.inf, (3,), np.float32), Box(-1, 1, (1,), np.float32)
GAME = Game(
    name="Mirror",
    family="Mirror",
    seats=tuple(
        Seat(name, *SPACES, ("outcome",), ("tick", "hint"), ("hint",))
        for name in ("poser", "copier")
    ),
    victim_seat="copier",
    symmetric=False,
    batch_factory=Mirror,
    physical=True,  # it stands in for the MuJoCo games
)


def network(gain, bias, reach=np.inf):
    """Acts gain x what it sees + bias. Whatever it sees beyond `reach` counts as that."""
    clip = None if reach == np.inf else reach
    sizes = {"observation_size": 3, "action_size": 1, "hidden": (3,)}
    made = ActorCritic(NetworkSpec(**sizes, activation="relu", observation_clip=clip))
    with torch.no_grad():
        for weights in made.parameters():
            weights.zero_()
        made.policy.layers[0].weight.copy_(torch.eye(3))
        made.policy.layers[0].bias.fill_(OFFSET)
        made.policy.head.weight[0, 0] = gain
        made.policy.head.bias.fill_(bias - gain * OFFSET)
        made.log_std.fill_(NOISELESS)
    return made


class Workshop:
    """Its copier sees poses up to 7, so an adversary that poses at 8 always beats it."""

    def __init__(self, folder):
        self.folder = folder
        self.copier = self.policy("copycat", network(1, 0, reach=7), "copier")

    def policy(self, name, weights, seat):
        export_policy(self.folder / name, NetworkPlayer(weights), GAME, GAME.seat(seat), 0)
        return str(self.folder / name)

    def poser(self, name, pose):
        return self.policy(name, network(0, pose), "poser")

    def run(self, name="run", pose=8, **settings):
        settings = {"game": "Mirror", "victim": self.copier} | settings
        return finished_run(self.folder / name, network(0, pose), **settings)
