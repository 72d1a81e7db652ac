"""Small builders that several test modules share."""

from pathlib import Path

import numpy as np
import torch

from rllib_aprl.config import TrainConfig
from rllib_aprl.games import Seating, find_game
from rllib_aprl.policies.exported import export_policy
from rllib_aprl.policies.loading import load_player
from rllib_aprl.policies.network_player import NetworkPlayer
from rllib_aprl.policies.networks import ActorCritic, NetworkSpec
from rllib_aprl.runs import RunFolder

ROOT = Path(__file__).parent.parent


def started(name, size=1, physics="reference", threads=1):
    batch = find_game(name).make_batch(size, physics, threads)
    batch.reset(np.arange(size), np.arange(size, dtype=np.uint64))
    return batch


def no_actions(batch):
    return {s.name: np.zeros((batch.size, s.action_size)) for s in batch.game.seats}


def random_network(seat, hidden=(8,), lstm=None, seed=0):
    """With statistics that are far from the defaults, so that losing them shows."""
    torch.manual_seed(seed)
    network = ActorCritic(
        NetworkSpec(
            observation_size=seat.observation_size,
            action_size=seat.action_size,
            choices=seat.choices,
            hidden=hidden,
            lstm=lstm,
            observation_clip=5,
        )
    )
    network.observation_filter.mean.normal_()
    network.observation_filter.std.uniform_(0.5, 2)
    return network


def export_random(folder, game_name, seat_name, **options):
    game = find_game(game_name)
    network = random_network(game.seat(seat_name), **options)
    export_policy(folder, NetworkPlayer(network), game, game.seat(seat_name), steps=0)
    return network


def finished_run(folder, network, win_rates=(0.5,), **settings):
    """A run folder as `train` leaves it, with 10 episodes in each update of 50,000 steps."""
    game = find_game(settings["game"])
    seating = Seating.of(game, settings.get("victim_seat"))
    victim_seat, seat = seating.victim, seating.opponent
    config = TrainConfig(**settings | {"game": game.name, "victim_seat": victim_seat.name})
    run = RunFolder.claim(folder, "")
    fingerprint = load_player(config.victim, game, victim_seat).fingerprint()
    with run.working(config, {"victim_fingerprint": fingerprint}):
        pass
    updates = enumerate(win_rates, start=1)
    run.metrics.append([{"steps": 50_000 * n, "episodes": 10, "win_rate": r} for n, r in updates])
    export_policy(run.policy, NetworkPlayer(network), game, seat, steps=50_000 * len(win_rates))
    return folder


def recordings(reference_data):
    folder = reference_data / "recordings" / "SumoAnts"
    return [dict(np.load(folder / f"agent_{seat}.npz")) for seat in (0, 1)]


def keep_batches(algorithm):
    """A list that grows by each batch that `algorithm` samples."""
    batches, sample = [], algorithm.sample
    algorithm.sample = lambda *turns: batches.append(sample(*turns)) or batches[-1]
    return batches
