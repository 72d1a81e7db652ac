"""An address as a player."""

import json
import pickle
import threading

import numpy as np
import pytest

import rllib_aprl
from rllib_aprl.config import load_config
from rllib_aprl.dice import Dice
from rllib_aprl.errors import InputError, RunError
from rllib_aprl.evaluation import behaviour
from rllib_aprl.games import find_game
from rllib_aprl.games.base import ABANDONED
from rllib_aprl.policies import Decision, wire
from rllib_aprl.policies.base import RandomPlayer, ZeroPlayer
from rllib_aprl.policies.composite import Pool
from rllib_aprl.policies.connection import PATIENCE_VARIABLE
from rllib_aprl.policies.loading import load_player
from rllib_aprl.policies.network_player import NetworkPlayer
from rllib_aprl.rollout import Entrant, Match
from rllib_aprl.runs import RunFolder
from rllib_aprl.training.algorithm import SamplingError
from rllib_aprl.training.rllib_config import build_algorithm
from rllib_aprl.training.run.progress_callback import ProgressCallback
from rllib_aprl.training.run.session import best_response
from rllib_aprl.training.setup.attack import Attack
from tests.serving.helpers import GAME, TOKEN, Adder
from tests.support import export_random, random_network

pytestmark = pytest.mark.slow

SEAT = GAME.seats[0]


def played(player, between_turns=lambda turn: None):
    """Three episodes, two at a time."""
    entrants = {seat.name: Entrant(ZeroPlayer(seat)) for seat in GAME.seats}
    match = Match(GAME.make_batch(2), entrants | {"one": Entrant(player)}, Dice.from_seed(0), 3)
    episodes, turn = [], 0
    while not match.over:
        episodes += match.play_turn().finished
        between_turns(turn := turn + 1)
    return sorted(episodes, key=lambda episode: episode.index)


def test_a_recurrent_victim_scores_the_same_served_or_local(serve, tmp_path):
    network = export_random(tmp_path / "victim", GAME.name, "one", lstm=4)
    server = serve(NetworkPlayer(network))
    local, served = (
        rllib_aprl.score(GAME.name, victim=victim, opponent="random", episodes=8)
        for victim in (tmp_path / "victim", server.address.upper() + "/")
    )
    assert served.episodes == local.episodes
    assert served.to_dict()["victim"] == server.address


def test_a_zoo_lstm_acts_the_same_served_or_local(serve, zoo):
    game = find_game("SumoAnts")
    local = load_player("zoo:1", game, game.seats[0])
    served = load_player(serve(local, game).address, game, game.seats[0])
    matches = [
        Match(game.make_batch(2), dict.fromkeys(game.seat_names, Entrant(p)), Dice.from_seed(0))
        for p in (local, served)
    ]
    assert local.memory_size > served.memory_size
    for _ in range(20):
        ours, theirs = (match.play_turn().decisions[game.victim_seat] for match in matches)
        assert np.array_equal(ours.actions, theirs.actions)


@pytest.mark.parametrize("in_pool", [False, True])
def test_a_restart_replays_the_episodes_in_flight(serve, in_pool):
    local = NetworkPlayer(random_network(SEAT, lstm=4))
    # With room for one batch, finished episodes must be let go of.
    server = serve(local, episodes=2)
    served = load_player(server.address, GAME, SEAT)
    turns = []

    def restart_once(turn):
        turns.append(turn)
        if turn == 30:
            server.stop()
            threading.Timer(0.1, server.start, [local]).start()

    assert played(Pool([served], [1]) if in_pool else served, restart_once) == played(
        Pool([local], [1]) if in_pool else local
    )
    assert turns[-1] == 31 + 2 * 200


def test_a_seat_that_waits_for_its_turn_keeps_one_episode_open(serve):
    class Parity(Adder):
        def act(self, observations, memory, dice, legal=None):
            total = super().act(observations, memory, dice).memory
            return Decision(total % 2, total)

    game, local = find_game("tests.own_games:calls"), Parity()
    server = serve(local, game, episodes=4)
    served = load_player(server.address, game, game.seats[0])
    assert "tests" not in server.ask("/v1/description")[1]["game"]

    def match(player):
        entrants = {"dealer": Entrant(player), "caller": Entrant(RandomPlayer(game.seats[1]))}
        return Match(game.make_batch(4), entrants, Dice.from_seed(0))

    ours, theirs = match(local), match(Pool([served], [1]))
    for _ in range(15):
        expected, turn = ours.play_turn(), theirs.play_turn()
        assert np.array_equal(*(t.decisions["dealer"].actions for t in (expected, turn)))
    server.restart()
    turn = theirs.play_turn()
    step = turn.step
    assert step.ending.tolist() == [ABANDONED] * 4
    assert step.truncated["caller"].all()
    assert turn.last_seen["caller"].shape == (4, 2)
    with pytest.raises(InputError, match=r"Discrete\(2\) observations.*Check the server's --seat"):
        load_player(server.address, locks := find_game("tests.own_games:Locks"), locks.seats[1])


def test_another_policy_at_the_address_is_noticed(serve):
    server = serve(NetworkPlayer(random_network(SEAT)))
    served, other = load_player(server.address, GAME, SEAT), random_network(SEAT, seed=1)
    with pytest.raises(RunError, match="Another policy is served here now"):
        played(served, lambda turn: server.restart(NetworkPlayer(other)))
    assert load_player(server.address, GAME, SEAT).fingerprint() != served.fingerprint()


def test_a_server_that_keeps_forgetting_ends_the_score(serve):
    with pytest.raises(RunError, match="keeps forgetting"):
        played(load_player(serve(Adder(), expiry=0).address, GAME, SEAT))


def test_a_blown_up_simulation_does_not_trouble_the_server(serve):
    served = load_player(serve(Adder()).address, GAME, SEAT)
    seen = np.array([[0.5, 0], [np.nan, np.inf]], np.float32)
    assert served.act(seen, served.blank_memory(2), None).actions[0] == 0.5


def test_addresses_that_do_not_fit_are_bad_input(serve, monkeypatch):
    pennies = find_game("MatchingPennies")
    server = serve(ZeroPlayer(pennies.seats[0]), pennies)
    with pytest.raises(InputError, match="plays 'MatchingPennies', so it cannot play CrowdedLine"):
        load_player(server.address, GAME, SEAT)
    with pytest.raises(InputError, match="--seat mismatcher"):
        load_player(server.address, pennies, pennies.seats[1])
    with pytest.raises(InputError, match="without the route /v1/act"):
        load_player(f"{server.address}/v1/act", pennies, pennies.seats[0])
    for secret in (server.address.replace("//", f"//me:{TOKEN}@"), f"{server.address}?t={TOKEN}"):
        with pytest.raises(InputError, match="cannot hold a password") as refusal:
            load_player(secret, GAME, SEAT)
        assert TOKEN not in str(refusal.value)
    with monkeypatch.context() as patch:
        patch.setenv(wire.TOKEN_VARIABLE, TOKEN)
        server.restart()
    with pytest.raises(InputError, match="401: The token is missing or wrong"):
        load_player(server.address, GAME, SEAT)
    server.stop()
    with pytest.raises(InputError, match=r"does not answer \(Connection refused\)"):
        load_player(server.address, GAME, SEAT)


def test_an_attack_outlives_a_restart_and_is_saved_when_the_server_stays_down(
    serve, tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv(wire.TOKEN_VARIABLE, TOKEN)
    monkeypatch.setenv(PATIENCE_VARIABLE, "0.3")
    monkeypatch.setattr(behaviour, "_MOST_STEPS", 20)
    network = random_network(SEAT, lstm=4)
    server, out = serve(NetworkPlayer(network)), tmp_path / "run"
    settings = f"game={GAME.name} victim={server.address} steps=512 ppo.batch=128 resources.cores=1"
    config = load_config("toy", [*settings.split(), "scoring.episodes=2"])

    class Saboteur(ProgressCallback):
        def trained(self, row):
            {128: server.restart, 384: server.stop}.get(row["steps"], list)()

    with pytest.raises(RunError, match=f"{server.address} does not answer.*Start the server"):
        best_response(config, "toy", out, False, Saboteur())
    assert [checkpoint.steps for checkpoint in RunFolder(out).checkpoints.all()] == [384]
    assert "has forgotten 16 episodes" in caplog.text

    server.restart()
    assert len(best_response(config, "toy", out, True, ProgressCallback()).score.episodes) == 2
    assert json.loads((out / "policy" / "policy.json").read_text())["steps"] == 512
    weights = network.policy.head.weight.detach().numpy().tobytes()
    assert weights in pickle.dumps(network.policy.head.weight.detach().numpy())
    for path in filter(lambda path: path.is_file(), out.rglob("*")):
        assert TOKEN.encode() not in path.read_bytes(), path
        assert weights not in path.read_bytes(), path
    assert TOKEN not in caplog.text


def test_a_runner_in_another_process_reaches_the_server_and_reports_its_end(serve, ray_cluster):
    server = serve(NetworkPlayer(random_network(SEAT, lstm=4)))
    settings = f"game={GAME.name} victim={server.address} ppo.batch=128 resources.runners=1"
    algorithm = build_algorithm(Attack.prepare(load_config("toy", settings.split())))
    try:
        assert algorithm.sample().game_steps == 128
        server.restart(Adder())
        with pytest.raises(SamplingError, match="Another policy is served here now"):
            algorithm.sample()
    finally:
        algorithm.stop()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("start_from=@", "has no weights to train"),
        ("noise_ball.epsilon=0.1 noise_ball.base=@", "noise_ball.base must be copied"),
        ("victim=@ capture.every=128", "has no activations"),
    ],
)
def test_what_needs_weights_is_refused(settings, words, serve, command):
    overrides = f"game={GAME.name} victim=zero {settings}".replace("@", serve(Adder()).address)
    status, _, message = command("train", "--config", "toy", *overrides.split())
    assert (status, words in message) == (2, True), message


def test_a_server_is_asked_only_about_games_in_play_and_rounds_as_for_them_all(serve):
    game = find_game("SumoAnts")
    local = NetworkPlayer(random_network(game.seats[0], lstm=16))
    served = load_player(serve(local, game, episodes=2).address, game, game.seats[0])
    seated = (dict.fromkeys(game.seat_names, Entrant(player)) for player in (local, served))
    matches = [Match(game.make_batch(8), each, Dice.from_seed(0), quota=1) for each in seated]
    for _ in range(3):
        ours, theirs = (match.play_turn().decisions["left"].actions for match in matches)
        assert np.array_equal(ours, theirs)
