"""Serving games with turns, masks and pictures, and players with state of their own."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import rllib_aprl
from rllib_aprl import InputError, PolicyClient
from rllib_aprl.dice import Dice
from rllib_aprl.games import find_game
from rllib_aprl.games.spaces import plain_seat
from rllib_aprl.policies import Decision, Player, wire
from rllib_aprl.policies.base import RandomPlayer, ZeroPlayer
from rllib_aprl.policies.loading import load_player
from rllib_aprl.serving import policy
from tests.policies import penalties
from tests.serving.helpers import GAME

BOARD, POKER = "pettingzoo.classic.tictactoe_v3:env", "openspiel:leduc_poker"


def served(serve, name, kind=ZeroPlayer):
    if name == POKER:
        pytest.importorskip("pyspiel")
    game = find_game(name)
    return serve(kind(game.seats[0]), game)


def board(*free):
    return [float(square in free) for square in range(9)] + [0] * 18


@pytest.mark.parametrize("name", [BOARD, POKER])
def test_a_served_player_moves_only_in_turn_and_legally(serve, name):
    class Counting(RandomPlayer):
        rows = 0

        def act(self, observations, memory, dice, legal=None):
            self.rows += len(observations)
            return super().act(observations, memory, dice, legal)

    server = served(serve, name, Counting)
    local, remote = (
        rllib_aprl.score(name, victim=victim, opponent="random", episodes=12).episodes
        for victim in ("random", server.address)
    )
    assert remote == local
    assert not any(any(episode.illegal_moves.values()) for episode in remote)
    if name == BOARD:
        assert server.player.rows == sum((episode.length + 1) // 2 for episode in remote)


def test_legal_moves_are_read_from_the_row_unless_they_are_sent(serve):
    server = served(serve, BOARD)
    description = server.ask("/v1/description")[1]
    assert (description["has_legal_moves"], description["legal_entries"]) == (True, [0, 9])
    body = {"observations": [board(4, 7), board()]}
    assert server.ask("/v1/act", body) == (200, {"actions": [[4], [0]]})
    body["legal"] = [[0] * 7 + [1, 0], [False] * 8 + [True]]
    assert server.ask("/v1/act", body) == (200, {"actions": [[7], [8]]})


@pytest.mark.parametrize(
    ("legal", "words"),
    [([[0] * 9], "allows no move"), ([[1] * 8], "shape [1, 9]"), ([[2] * 9], "legal[0][0]")],
)
def test_a_bad_mask_is_refused(serve, legal, words):
    status, problem = served(serve, BOARD).ask(
        "/v1/act", {"observations": [board(0)], "legal": legal}
    )
    assert (status, words in problem["detail"]) == (422, True)


def test_a_server_from_before_masks_is_used_only_where_rows_show_them(serve, monkeypatch):
    describe = policy.describe
    old = {"has_legal_moves": None, "legal_entries": None}
    monkeypatch.setattr(policy, "describe", lambda *given: describe(*given).model_copy(update=old))
    monkeypatch.delitem(policy.messages.ActRequest.model_fields, "legal")
    address = served(serve, BOARD).address
    assert (
        rllib_aprl.score(BOARD, victim=address, opponent="zero", episodes=1).episodes[0].length == 7
    )
    with pytest.raises(InputError, match="too old a server"):
        rllib_aprl.score(POKER, victim=served(serve, POKER).address, opponent="zero")


def test_pictures_travel_as_bytes_in_as_many_requests_as_they_need(serve, monkeypatch):
    class Brightest(Player):
        asked = ()

        def act_among(self, games, observations, memory, dice, legal=None):
            self.asked += ((games, len(observations), observations.dtype),)
            return self.act(observations, memory, dice)

        def act(self, observations, memory, dice, legal=None):
            return Decision(observations.max(axis=1, keepdims=True), memory)

    monkeypatch.setitem(wire.MAX_BYTES, wire.BINARY, 500_000)
    seat = plain_seat("Screen", "one", Box(0, 255, (168, 168, 4), np.uint8), Discrete(256))
    server = serve(Brightest(), game := replace(GAME, seats=(seat,)))
    seen = np.zeros((10, seat.observation_size), np.uint8)
    seen[:, -1] = np.arange(10)
    player, dice = load_player(server.address, game, seat), Dice.from_seed(0).fork(np.arange(10))
    actions = player.act_among(10_000, seen, player.blank_memory(10), dice).actions
    assert actions[:, 0].tolist() == list(range(10))
    assert server.player.asked == tuple((297, rows, np.uint8) for rows in (4, 4, 2))


def test_a_served_bot_has_a_state_for_each_episode_and_frees_it(serve):
    bot = rllib_aprl.load_player(
        f"bot:{penalties.__name__}:Keeper", penalties.GAME, trust_code=True
    )
    server = serve(bot, find_game(penalties.GAME))
    assert penalties.saves_all(server.address, episodes=5)
    client, row = PolicyClient(server.address), [[1, 0, 0, 0, 0, 0, 0]]
    ids = client.act(row, [0], steps=[0]).episodes
    moves = [client.act(row, ids, steps=[step]).actions.item() for step in (0, 1, 1, 2)]
    assert moves == [0, 1, 1, 0]
    client.end(ids)
    assert not bot._open
