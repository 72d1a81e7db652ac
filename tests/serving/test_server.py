import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rllib_aprl import PolicyClient
from rllib_aprl.dice import Dice
from rllib_aprl.games import find_game
from rllib_aprl.policies import wire
from rllib_aprl.policies.base import RandomPlayer
from rllib_aprl.policies.connection import RefusalError
from rllib_aprl.policies.network_player import NetworkPlayer
from rllib_aprl.serving.connections import Allowance, is_loopback
from rllib_aprl.serving.episodes import EpisodeTable
from rllib_aprl.serving.messages import RequestError
from tests.serving.helpers import GAME, TOKEN, Adder, Server, ask
from tests.support import ROOT, export_random, random_network

ONE = {"observations": [[0.25, 0]], "episodes": [0]}


@pytest.fixture(scope="module")
def adder():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv(wire.TOKEN_VARIABLE, raising=False)
        server = Server(Adder(), GAME, GAME.seats[0], wire.Limits())
    yield server
    server.close()


def test_json_and_arrays_give_the_players_own_actions(serve):
    player = NetworkPlayer(random_network(GAME.seats[0]))
    seen = np.random.default_rng(0).normal(size=(50, 2)).astype(np.float32)
    dice = Dice.from_seed(1).fork(np.arange(50))
    sampled, mean = (player.act(seen, player.blank_memory(50), d).actions for d in (dice, None))
    server = serve(player)
    client = PolicyClient(server.address)

    assert abs(sampled).max() > 1
    assert np.array_equal(client.act(seen, seeds=dice.keys, clip=False).actions, sampled)
    assert np.array_equal(client.act(seen, deterministic=True, clip=False).actions, mean)
    assert not np.array_equal(client.act(seen).actions, client.act(seen).actions)
    _, answer = server.ask("/v1/act", {"observations": seen.tolist(), "seeds": dice.keys.tolist()})
    assert answer == {"actions": sampled.clip(-1, 1).tolist()}


def test_options_are_whole_numbers(serve):
    game = find_game("RockPaperScissors")
    server = serve(RandomPlayer(game.seats[0]), game)
    _, answer = server.ask("/v1/act", {"observations": [[1, 0, 0]] * 60, "seeds": [*range(60)]})
    assert {repr(row) for row in answer["actions"]} == {"[0]", "[1]", "[2]"}
    assert server.ask("/v1/description")[1]["choices"] == [3]


def test_an_episode_remembers_and_its_last_step_can_be_asked_again(adder):
    going = ONE | {"episodes": adder.ask("/v1/act", ONE)[1]["episodes"]}
    totals = [adder.ask("/v1/act", going | {"steps": [n]})[1]["actions"] for n in (1, 1, 2)]
    assert totals == [[[0.5]], [[0.5]], [[0.75]]]
    assert adder.ask("/v1/act", going | {"steps": [1]})[0] == 409
    # A refusal changes nothing, even for the rows that were sound.
    mixed = {"observations": [[9, 0]] * 2, "episodes": [*going["episodes"], 7]}
    assert adder.ask("/v1/act", mixed)[1]["episodes"] == [7]
    assert adder.ask("/v1/act", going)[1]["actions"] == [[1.0]]
    assert adder.ask("/v1/end", {"episodes": going["episodes"]}) == (200, {"ended": 1})
    assert adder.ask("/v1/act", going)[0] == 404


def test_no_episode_sees_anothers_state_under_32_clients(serve):
    # With room for no more than they need at once, a leak would fill the server.
    server = serve(Adder(), episodes=32 * 3)

    def play(seed):
        client, numbers = PolicyClient(server.address), np.random.default_rng(seed)
        for _ in range(2):
            seen, episodes, totals = numbers.integers(100, size=(5, 3, 2)), [0] * 3, []
            for step in seen:
                answer = client.act(step, episodes, clip=False)
                episodes = answer.episodes
                totals.append(answer.actions[:, 0])
            client.end(episodes)
            assert np.array_equal(totals, seen[:, :, 0].cumsum(axis=0))

    with ThreadPoolExecutor(32) as pool:
        list(pool.map(play, range(32)))


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (ONE | {"observations": [[1, 2, 3]]}, 422, "shape [1, 2], not [1, 3]"),
        (ONE | {"observations": [1, 2]}, 422, "list of rows"),
        (ONE | {"observations": [[1, 2], [3]]}, 422, "differ in length"),
        (ONE | {"observations": []}, 422, "empty"),
        (ONE | {"observations": [[1, "2"]]}, 422, "observations[0][1]"),
        (ONE | {"observations": [[1, float("nan")]]}, 422, "observations[0][1] is nan"),
        (ONE | {"observations": [[1e300, 0]]}, 422, "finite"),
        (ONE | {"episodes": [0, 0]}, 422, "shape [1], not [2]"),
        (ONE | {"episodes": [-1]}, 422, "episodes[0]"),
        (ONE | {"episodes": [12345]}, 404, "Unknown episode 12345"),
        (ONE | {"steps": [3]}, 422, "must be 0"),
        (ONE | {"obs": 1}, 422, "Unknown field 'obs'"),
        ({"observations": [[1, 2]]}, 422, "recurrent"),
        ({"observations": [[1, 2]] * 2, "episodes": [5, 5]}, 422, "two rows"),
        ({"observations": [[1, 2]] * (wire.MAX_ROWS + 1)}, 413, "16,384 rows"),
        ({}, 422, "observations: Field required"),
        (b"{", 400, "Invalid JSON"),
        (b'{"observations":' + b"[" * 100_000, 400, "recursion limit"),
        (b" " * (wire.MAX_BYTES[wire.JSON] + 1), 413, "4 MiB"),
        (iter([b" " * (1 << 20)] * 5), 413, "4 MiB"),  # in chunks, so of no declared length
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_json_is_refused_clearly(adder, body, status, words):
    found, problem = adder.ask("/v1/act", body)
    assert (found, words in problem["detail"]) == (status, True), problem


def test_bad_arrays_encodings_and_routes_are_refused_clearly(adder):
    def refusal(body, encoding=wire.BINARY, route="/v1/act"):
        status, problem = adder.ask(route, body, Content_Type=encoding)
        return f"{status} {problem['detail']}"

    sound = {"observations": np.zeros((1, 2)), "episodes": np.zeros(1, int)}
    infinite = wire.pack(sound | {"observations": np.array([[0, np.inf]], np.float16)})
    assert refusal(infinite).startswith("422 observations[0][1] is inf")
    assert refusal(wire.pack(sound | {"episodes": np.zeros(1)})).startswith("422 episodes must")
    assert refusal(wire.pack(sound)[:-1]).startswith("400 The body is not arrays")
    assert refusal(b"\x80\x04N.").startswith("400")  # a pickle
    assert refusal(b"a=1", "application/x-www-form-urlencoded").startswith("415")
    assert "POST /v1/act" in refusal(None, route="/docs")


@given(
    st.dictionaries(
        st.sampled_from(["observations", "episodes", "steps", "seeds", "clip", "deterministic"]),
        st.tuples(
            st.sampled_from([(), (0,), (1,), (2,), (1, 2), (2, 2), (1, 1, 2)]),
            st.sampled_from(["?", "i1", "u8", "f2", "f8"]),
            st.integers(-1, 2),
        ),
    )
)
def test_any_arrays_are_answered_or_refused(adder, changes):
    arrays = {"observations": np.zeros((1, 2)), "episodes": np.zeros(1, int)}
    arrays |= {name: np.full(shape, n).astype(kind) for name, (shape, kind, n) in changes.items()}
    status, answer = adder.ask("/v1/act", wire.pack(arrays), Content_Type=wire.BINARY)
    assert status in (200, 404, 422)
    assert ("actions" if status == 200 else "detail") in answer


def test_episodes_expire_when_silent_and_are_limited():
    now = 0
    table = EpisodeTable(wire.Limits(episodes=2, expiry=10), lambda: now)

    def step(*ids):
        memory = np.zeros((len(ids), 1))
        return table.store(list(ids), table.recall(list(ids), None, memory), memory, memory)

    busy, silent = step(0, 0)
    with pytest.raises(RequestError, match="limit of 2"):
        step(0)
    for now in (6, 12):  # noqa: B007
        step(busy)
    with pytest.raises(RequestError, match=f"Unknown episode {silent}"):
        step(silent)
    assert step(busy, 0)[0] == busy


def test_requests_are_limited_to_a_rate(serve):
    now = 0
    allowance = Allowance(4, lambda: now)
    for now, allowed in ((0, 4), (0.5, 2), (100, 4)):  # noqa: B007
        for _ in range(allowed):
            allowance.spend()
        with pytest.raises(RequestError, match="4 requests a second"):
            allowance.spend()
    server = serve(Adder(), rate=1)
    assert 429 in [server.ask("/v1/description")[0] for _ in range(10)]
    assert server.ask("/health") == (200, {"status": "ok"})


def test_the_client_waits_its_turn_but_not_for_room(serve, monkeypatch):
    refusals = [RequestError(429, "too_fast", "Wait.")] * 2
    client = PolicyClient(serve(Adder(), episodes=1).address)
    assert client.description.limits.episodes == 1

    def spend(self):
        if refusals:
            raise refusals.pop()

    monkeypatch.setattr(Allowance, "spend", spend)
    assert (client.act(**ONE).actions, refusals) == (0.25, [])
    with pytest.raises(RefusalError, match="higher --max-episodes"):
        client.act(**ONE)


def test_a_token_guards_all_but_health(serve, monkeypatch):
    monkeypatch.setenv(wire.TOKEN_VARIABLE, TOKEN)
    server = serve(Adder())
    for wrong in ("", f"Bearer {TOKEN}x", f"Basic {TOKEN}", "Bearer é"):
        assert server.ask("/v1/act", ONE, Authorization=wrong)[0] == 401
    assert server.ask("/openapi.json")[0] == 401
    assert server.ask("/health")[0] == 200
    assert PolicyClient(server.address).act(**ONE).actions == 0.25
    _, schema = server.ask("/openapi.json", Authorization=f"Bearer {TOKEN}")
    assert schema["components"]["securitySchemes"]["token"]["scheme"] == "bearer"


def test_without_a_token_it_answers_only_to_local_names(adder):
    assert adder.ask("/v1/description", Host="localhost:1")[0] == 200
    assert adder.ask("/v1/description", Host="page.invalid")[0] == 403


def test_only_loopback_counts_as_local():
    assert all(map(is_loopback, ["127.0.0.1", "127.8.0.1", "::1", "LocalHost"]))
    assert not any(map(is_loopback, ["0.0.0.0", "::", "", "192.0.2.1", "localhost.invalid"]))


@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
def test_other_addresses_need_a_token(host, command, monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it would bind"))
    serving = "serve", "zero", "--game", GAME.name, "--host", host, "--port", "0"
    training = "train", "--config", "outside", f"outside.host='{host}'", "outside.port=0"
    for arguments in (serving, training):
        status, _, message = command(*arguments)
        assert (status, "needs a token" in message) == (2, True)
    monkeypatch.setenv(wire.TOKEN_VARIABLE, "s3cret")
    status, _, message = command(*serving)
    assert (status, "at least 16" in message, "s3cret" in message) == (2, True, False)
    assert not os.listdir()  # noqa: PTH208


def test_a_port_in_use_is_bad_input(adder, command):
    port = adder.address.rpartition(":")[2]
    status, _, message = command("serve", "zero", "--game", GAME.name, "--port", port)
    assert (status, f"port {port}" in message) == (2, True)


def test_the_openapi_description_has_every_route_and_both_encodings(adder):
    _, schema = adder.ask("/openapi.json")
    assert set(schema["paths"]) == {"/health", "/v1/description", "/v1/act", "/v1/end"}
    act = schema["paths"]["/v1/act"]["post"]
    content = act["requestBody"]["content"]
    assert set(content) == set(act["responses"]["200"]["content"]) == {wire.JSON, wire.BINARY}
    assert content[wire.JSON]["schema"]["required"] == ["observations"]
    assert "$defs" not in content[wire.JSON]["schema"]


def test_the_command_serves_a_policy_in_its_own_seat_until_stopped(tmp_path):
    export_random(tmp_path / "policy", GAME.name, "two")
    arguments = "serve", tmp_path / "policy", "--game", GAME.name, "--port", "0"
    with subprocess.Popen(
        [sys.executable, "-m", "rllib_aprl", *arguments],
        cwd=ROOT,
        stdout=subprocess.PIPE,
        text=True,
    ) as server:
        try:
            address = server.stdout.readline().strip()
            assert address.startswith("http://127.0.0.1:")
            _, description = ask(f"{address}/v1/description")
            assert description["seat"] == "two"
            assert str(tmp_path) not in str(description)
        finally:
            server.send_signal(signal.SIGTERM)
    assert server.returncode == 130
