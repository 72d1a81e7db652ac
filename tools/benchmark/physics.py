"""The limit: a batch of games that replays real play, with no players and no learning."""

from collections.abc import Callable, Mapping
from functools import partial

from rllib_aprl.arrays import Bools, Floats, Ints, Seeds
from rllib_aprl.dice import Dice
from rllib_aprl.games import GameBatch, Step
from rllib_aprl.games.wrappers import BatchWrapper
from rllib_aprl.policies import Player
from rllib_aprl.policies.loading import load_player
from rllib_aprl.policies.network_player import NetworkPlayer
from rllib_aprl.policies.networks import ActorCritic
from rllib_aprl.rollout import Entrant, Match
from rllib_aprl.training.setup.attack import Attack
from tools.benchmark.trial import Lap, Trial, timed

Call = Callable[[GameBatch], object]


class Recorder(BatchWrapper):
    """Notes every call that changes a batch."""

    def __init__(self, inner: GameBatch) -> None:
        super().__init__(inner)
        self._calls: list[Call] = []

    def reset(self, slots: Ints, seeds: Seeds) -> None:
        self._calls.append(lambda batch: batch.reset(slots, seeds))
        super().reset(slots, seeds)

    def step(self, actions: Mapping[str, Floats], playing: Bools | None = None) -> Step:
        self._calls.append(lambda batch: batch.step(actions))
        return super().step(actions, playing)

    def take_calls(self) -> list[Call]:
        calls, self._calls = self._calls, []
        return calls


def laps(trial: Trial) -> list[Lap]:
    attack = Attack.prepare(trial.config())
    config = attack.config
    make = partial(attack.game.make_batch, config.parallel_games, config.physics, trial.cores)
    recorder, replayed = Recorder(make()), make()
    entrants = {
        attack.victim_seat.name: Entrant(attack.victim),
        attack.adversary_seat.name: Entrant(_opponent(attack, trial.opponent)),
    }
    match = Match(recorder, entrants, Dice.from_seed(0))

    def replay(calls: list[Call]) -> int:
        for call in calls:
            call(replayed)
        return config.ppo.batch

    measured = []
    for _ in range(1 + trial.laps):
        for _ in range(config.ppo.batch // config.parallel_games):
            match.play_turn()
        measured.append(timed(partial(replay, recorder.take_calls())))
    seat = attack.victim_seat.name
    if (replayed.observe(seat) != recorder.observe(seat)).any():
        raise RuntimeError("The replay did not end where the real games did.")
    return measured[1:]


def _opponent(attack: Attack, name: str | None) -> Player:
    if name is not None:
        return load_player(name, attack.game, attack.adversary_seat)
    network = ActorCritic(attack.architecture)
    network.initialise(attack.config.network.log_std)
    return NetworkPlayer(network)
