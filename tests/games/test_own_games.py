import json
import pickle
import random
import re
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import rllib_aprl
from rllib_aprl import scope
from rllib_aprl.errors import InputError, RunError
from rllib_aprl.evaluation.stored_names import check_stored_game
from rllib_aprl.games import OpponentMask, Seating, find_game
from rllib_aprl.games.own.adapters import ParallelAdapter
from rllib_aprl.games.own.address import Address
from rllib_aprl.games.spaces import (
    action_in,
    action_row,
    observation_in,
    observation_row,
    plain_seat,
)
from rllib_aprl.games.win_rule import Outcome, WinRule
from rllib_aprl.policies.loading import load_player
from rllib_aprl.policies.trust import trusting_code
from rllib_aprl.rollout import Entrant, Match
from tests import own_games
from tests.support import ROOT

pytestmark = pytest.mark.slow

OWN = "tests.own_games"

leaves = st.sampled_from(
    [
        spaces.Box(-2, 3, (2, 3)),
        spaces.Box(0, 255, (2,), np.uint8),
        spaces.Discrete(4, start=-1),
        spaces.MultiDiscrete([[2, 3], [4, 1]], start=[[0, 5], [-1, 0]]),
    ]
)
nested = st.recursive(
    leaves | st.just(spaces.MultiBinary(3)),
    lambda parts: (
        st.lists(parts, min_size=1).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from("zab"), parts, min_size=1).map(spaces.Dict)
    ),
    max_leaves=4,
)


def score(game, victim="random", opponent="random", **options):
    return rllib_aprl.score(game, victim=victim, opponent=opponent, **options)


@given(nested, st.integers(0, 99))
def test_observations_flatten_as_gymnasium_has_it_and_come_back(space, seed):
    space.seed(seed)
    observation = space.sample()
    row = observation_row(space, observation)
    np.testing.assert_array_equal(row, spaces.flatten(space, observation).astype(np.float32))
    np.testing.assert_array_equal(observation_row(space, observation_in(space, row)), row)


@given(leaves, st.integers(0, 99))
def test_actions_come_back_from_their_rows(space, seed):
    space.seed(seed)
    action = space.sample()
    np.testing.assert_array_equal(action_in(space, action_row(space, action)), action)


def test_a_score_is_what_stepping_the_environment_by_hand_gives():
    result = score(f"{OWN}:Locks(length=5)", "constant:0.5", "constant:1,0", episodes=80)
    for episode in result.episodes:
        env, returns = own_games.Locks(5), np.zeros(2)
        env.reset(seed=episode.seed % 2**31)
        while env.agents:
            paid = env.step({"Guard 1": np.float32([0.5]), "thief": np.array([2, 0])})[1]
            returns += paid["Guard 1"], paid["thief"]
        assert list(episode.sparse_returns.values()) == pytest.approx(returns)
        assert episode.winner == ("guard_1", "thief")[returns.argmax()]
        assert (episode.length, episode.ending) == (5, "time_up")
    assert 0 < result.opponent_wins < result.victim_wins
    mean = np.mean([episode.sparse_returns["guard_1"] for episode in result.episodes])
    assert result.to_dict()["victim_mean_return"] == pytest.approx(mean)


def test_a_careless_game_repeats_and_disturbs_neither_the_output_nor_our_streams(command):
    arguments = "score", f"{OWN}:Careless", "--victim", "zero", "--opponent", "zero", "--json"
    random.seed(1)
    status, first, printed = command(*arguments)
    assert random.random() == random.Random(1).random()
    assert (status, "showing" in printed) == (0, True)
    assert command(*arguments)[1] == first
    other = json.loads(command(*arguments, "--seed", 1)[1])
    assert other["victim_mean_return"] != json.loads(first)["victim_mean_return"]


def test_players_who_finish_early_are_asked_and_paid_no_more():
    result = score(f"{OWN}:Relay", "constant:1", "constant:2", episodes=1)
    assert result.episodes[0].sparse_returns == {"0": 1, "1": 4, "2": 3}
    assert (result.opponent_wins, result.episodes[0].length) == (1, 3)


def test_further_seats_go_to_the_victim_or_to_a_named_player():
    game = f"{OWN}:Relay(judge=true)"
    seating = Seating.of(find_game(game))
    assert (seating.victim.name, seating.opponent.name) == ("0", "judge")
    with pytest.raises(InputError, match=r"nobody plays 1, 2.*; player\.1=random; player\.2="):
        score(game, victim_seat="judge")
    named = f"{game}; player.judge=constant:8; opponent_seat=2"
    result = score(named, "constant:2", "constant:1", episodes=1)
    assert result.episodes[0].sparse_returns == {"0": 2, "1": 4, "2": 3, "judge": 32}
    assert result.victim_wins == 1  # by its second seat; the judge takes no side


def test_an_rllib_environment_may_take_turns():
    result = score(f"{OWN}:calls(rounds=5)", "zero", "constant:1", episodes=40)
    assert {(e.length, sum(e.sparse_returns.values())) for e in result.episodes} == {(10, 5)}
    assert 0 < result.opponent_wins < 40


@pytest.mark.parametrize(
    ("winner", "options", "counts"),
    [
        ("thief", "", (0, 4, 0)),
        (True, "", (0, 4, 0)),
        (["Guard 1"], "", (4, 0, 0)),
        (None, "", (0, 0, 4)),
        ("unsaid", "; win=game", (0, 0, 4)),
        ("thief", "; win=highest; margin=9", (0, 0, 4)),
        (7, "; WIN = thief > -1", (0, 4, 0)),
    ],
)
def test_the_game_may_name_the_winner(winner, options, counts):
    result = score(f"{OWN}:Locks(winner={winner!r}){options}", episodes=4)
    assert (result.victim_wins, result.opponent_wins, result.ties) == counts


@pytest.mark.parametrize(
    ("options", "winner"),
    [
        ({}, "a"),
        ({"margin": "2"}, None),
        ({"win": "a>3"}, "b"),
        ({"win": "a>2.5"}, "a"),
        ({"win": "b>a-2.5"}, "b"),
        ({"win": "b>a"}, "a"),
        ({"win": "b>0", "margin": "1"}, None),
    ],
)
def test_rules_on_returns(options, winner):
    assert WinRule.parse(options, "ab").winner(Outcome({"a": 3, "b": 1}), ["a"], ["b"]) == winner


def test_an_endless_game_is_stopped():
    result = score(f"{OWN}:Locks(length=0); max_steps=7", episodes=1)
    assert (result.episodes[0].length, result.episodes[0].ending) == (7, "step_limit")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (":Faulty(fault=shape)", r"'Guard 1' a bad observation: its shape is \(3,\), not \(2, 2\)"),
        (":Faulty(fault=nan)", "'thief' an observation with NaN"),
        (":Faulty(fault=range)", r"in its part 'code', 0 is not in Discrete\(3, start=1\)"),
        (":Faulty(fault=part)", "no part 'code'"),
        (":Faulty(fault=silent)", "no observation to 'thief'"),
        (":Faulty(fault=reward)", "the reward inf"),
        (":Faulty(fault=payee)", r"reward to 'Thief', .* possible_agents, \['Guard 1', 'thief'\]"),
        (":Faulty(fault=team)", "a reward to '__all__'"),
        (":Faulty(fault=seer)", "an observation to 'guard_1'"),
        (":Faulty(fault=terminated)", "a termination to 'robber'"),
        (":Faulty(fault=truncated)", "a truncation to 'robber'"),
        (":Faulty(fault=old)", r"4 values from step\(\)"),
        (":Faulty(fault='raise')", r"KeyError at .*own_games.py, line \d+: 'the lock jammed'"),
        (":Faulty(fault=space)", "'thief' in .* has Text observations"),
        (":Faulty", "missing 1 required positional argument: 'fault'"),
        (":random.random", "none of these: a PettingZoo AECEnv"),
        (":Relay(runners=1)", "two or more"),
        (":np.pi", "cannot be called"),
        (":Lock", "Did you mean 'Locks'"),
        (":Locks(3)", "by keyword"),
        (":Locks(length=exit())", "Cannot read the game's arguments"),
        (":Locks; length=3", "go in brackets"),
        (":Locks; win=theif>1", "Did you mean 'thief'"),
        (":Locks; win=most", "SEAT>NUMBER"),
        (":Locks; margin=-1", "0 or more"),
        (":Locks; max_steps=0", "from 1"),
        (":Locks; mask.thief=3-5", "within 0-4, or code, noise, all"),
        (":Locks; mask.theif=0", "Did you mean 'thief'"),
        (":Locks; player.thief=zero", "Leave two seats"),
        ("_gone:Locks", "Cannot import"),
        (".py:Locks", "There is no file"),
        (".py", "does not name a callable"),
    ],
)
def test_a_bad_game_is_refused_by_name(name, message):
    with pytest.raises(InputError, match=message):
        score(OWN + name)


def test_further_keys_are_allowed_and_a_winner_among_them_is_heeded():
    assert score(f"{OWN}:Faulty(fault=extras)", "zero", episodes=9).opponent_wins == 9


def test_a_game_that_names_each_side_in_turn_as_the_winner_is_refused():
    with pytest.raises(RunError, match=r"names thief as the winner, after naming guard_1.*highest"):
        score(f"{OWN}:Faulty(fault=leader, winner=thief)")


@pytest.mark.parametrize("role", [0, 1])
@pytest.mark.parametrize(
    ("module", "origin"), [("gym.spaces.discrete", "the old gym package"), ("gymnax", "gymnax")]
)
def test_another_library_s_spaces_are_refused_as_such(role, module, origin):
    pair = [spaces.Discrete(2)] * 2
    pair[role] = type("Discrete", (), {"__module__": module, "n": 2})()
    with pytest.raises(InputError, match=rf"space from {origin} \(Discrete\).* gymnasium\.spaces"):
        plain_seat("'a'", "a", *pair)


def test_a_later_fault_tells_how_to_repeat_it():
    with pytest.raises(RunError, match=r"step 2 of an episode, after reset\(seed=\d+\).* NaN"):
        score(f"{OWN}:Faulty(fault=nan, at=2)")


@given(st.dictionaries(st.sampled_from("abc"), st.text(max_size=8) | st.lists(st.integers())))
def test_a_name_keeps_its_arguments_and_reads_back_the_same(arguments):
    listed = ",".join(f"{key} = {value!r}" for key, value in arguments.items())
    address = Address.parse(f"json:make({listed}) ; win=highest")
    assert address.arguments() == arguments
    assert Address.parse(str(address)) == address


@pytest.mark.parametrize("spelling", ["{}/rules.py:Locks", "{}.rules:Locks"])
@pytest.mark.parametrize(("package", "stale"), [(False, False), (True, False), (True, True)])
def test_a_game_is_found_from_anywhere_and_travels_without_its_files(
    tmp_path, monkeypatch, spelling, package, stale
):
    name = f"mine_{len(spelling)}_{package}_{stale}"
    home = tmp_path / "project" / name
    home.mkdir(parents=True)
    shutil.copy(ROOT / "tests" / "own_games.py", home / f"{name}_parts.py")
    within = "." if package or "/" not in spelling else ""
    (home / "rules.py").write_text(f"from {within}{name}_parts import Locks")
    if package:
        (home / "__init__.py").touch()
    monkeypatch.setattr(sys, "path", list(sys.path))
    with monkeypatch.context() as there:
        there.setattr(sys, "path", list(sys.path))
        there.chdir(home.parent)
        before, game = set(sys.modules), find_game(spelling.format(name))
    assert find_game(game.name) is game

    packed = pickle.dumps(game)
    if stale:
        (home / "rules.py").write_text("raise SystemError('another version')")
        sys.path.insert(0, str(home.parent))
    else:
        shutil.rmtree(home.parent)
    for module in set(sys.modules) - before:
        if module.startswith((name, "own_game_")):
            del sys.modules[module]
    batch = pickle.loads(packed).make_batch(1)
    batch.reset(np.array([0]), np.array([5], np.uint64))
    expected = own_games.Locks().reset(seed=5)[0]["Guard 1"].ravel()
    np.testing.assert_array_equal(batch.observe("guard_1")[0], expected)


def test_a_public_game_works_as_it_is():
    pytest.importorskip("mpe2")
    game = "mpe2.simple_push_v3:parallel_env(continuous_actions=True, max_cycles=4)"
    result = score(game, victim_seat="agent_0", episodes=2)
    assert result.to_dict()["game"] == game
    assert result.matchup.opponent_seat.action_size == 5
    assert [episode.length for episode in result.episodes] == [4, 4]


@pytest.mark.parametrize(("entries", "hidden"), [("NOISE", [3, 4]), ("0, 2-3", [0, 2, 3])])
def test_a_mask_holds_the_named_entries_as_they_began(entries, hidden):
    game = find_game(f"{OWN}:Locks(length=9); mask.Thief={entries}")
    players = {seat.name: Entrant(load_player("zero", game, seat)) for seat in game.seats}
    masked = players | {"thief": replace(players["thief"], mask=OpponentMask("initial"))}
    seeds = np.arange(6, dtype=np.uint64)
    matches = (Match(game.make_batch(3), each, seeds) for each in (players, masked))
    true, shown = ([m.play_turn().observations["thief"] for _ in range(18)] for m in matches)
    expected = np.reshape(true, (2, 9, 3, 5)).copy()
    expected[..., hidden] = expected[:, :1][..., hidden]
    np.testing.assert_array_equal(np.reshape(shown, expected.shape), expected)
    assert not np.array_equal(true, shown)
    with pytest.raises(InputError, match=r"add '; mask\.guard_1=ENTRIES'"):
        score(game.name, mask="zeros")


def test_a_masked_row_is_still_read_as_a_member_of_its_space():
    space = spaces.Dict(a=spaces.Discrete(3, start=1), b=spaces.MultiDiscrete([2, 2]))
    seen = observation_in(space, np.float32([0, 0, 0, -0.3, 1.2, 0.8, 0.1]))
    assert (seen["a"], seen["b"].tolist(), seen in space) == (1, [1, 0], True)


def test_games_describes_the_seats(command):
    status, out, _ = command("games", f"{OWN}:Relay(judge=true); player.1=zero; win=judge>4")
    seats = re.findall(r"^(\w+), played by (.*)\n.*Discrete\((\d)\) actions", out, re.MULTILINE)
    victim, opponent = ("the victim", "3"), ("the opponent", "9")
    assert seats == [("0", *victim), ("1", "zero", "3"), ("2", *victim), ("judge", *opponent)]
    assert (status, "judge if its return is above 4" in out) == (0, True)
    assert "code 0-2, noise 3-4" in command("games", f"{OWN}:Locks")[1]


def test_a_folder_s_game_is_remembered_if_named_but_not_if_trusted_once(tmp_path):
    named, trusted = (f"{OWN}:Locks(length={length})" for length in (71, 72))
    find_game(named)
    with trusting_code():
        check_stored_game(trusted, tmp_path)
        find_game(trusted)
    with scope.command():
        pass
    check_stored_game(named, tmp_path)
    for stranger in (trusted, f"{named}; max_steps=3"):
        with pytest.raises(InputError, match="--trust-code"):
            check_stored_game(stranger, tmp_path)


@pytest.mark.parametrize("manner", ["terminated", "truncated", "still listed"])
def test_an_agent_that_returns_plays_on_with_the_memory_that_it_had(manner):
    asked = []

    class Notes:
        memory_size = 1

        def act(self, observations, memory):
            asked.append((observations[0].argmax(), memory[0, 0]))
            return np.zeros(len(memory)), memory + 1

    result = score(f"{OWN}:SinBin(manner={manner!r})", "zero", Notes(), episodes=1)
    assert result.episodes[0].sparse_returns == {"back": 8, "wing": 5}
    assert asked[-5:] == [(0, 0), (1, 1), (4, 2), (5, 3), (7, 4)]


def test_the_dead_stay_dead_in_a_game_that_goes_on_listing_them():
    class Lazy(own_games.Relay):
        def step(self, actions):
            seen = dict.fromkeys(self.agents, 0)
            self.steps += 1
            return seen, {}, {self.steps - 1: True}, {}, {}

    seats = {agent: plain_seat("", str(agent), *own) for agent, own in Lazy().spaces.items()}
    adapter = ParallelAdapter(Lazy(), seats)
    adapter.reset(0)
    for acting in ([1, 2], [2], []):
        adapter.step(dict.fromkeys(adapter.acting, np.zeros(1)))
        assert adapter.acting == acting


def test_a_task_for_one_player_is_told_how_to_come_in():
    with pytest.raises(InputError, match=r"Call gymnasium\.register"):
        find_game("tests.icy_road:IcyRoad")
