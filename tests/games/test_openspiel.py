import pickle
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rllib_aprl
from rllib_aprl.errors import InputError
from rllib_aprl.games import find_game
from rllib_aprl.games.own.openspiel import GameString, pyspiel_game
from rllib_aprl.games.registry import needs_trust

pyspiel = pytest.importorskip("pyspiel")


def score(game, victim="random", opponent="random", **options):
    return rllib_aprl.score(f"openspiel:{game}", victim=victim, opponent=opponent, **options)


def begun(game, seeds):
    batch = find_game(f"openspiel:{game}").make_batch(len(seeds))
    batch.reset(np.arange(len(seeds)), np.array(seeds, np.uint64))
    return batch


def test_random_kuhn_poker_is_worth_an_eighth_of_a_chip_to_the_first_player():
    returns = [e.sparse_returns["player_0"] for e in score("kuhn_poker", episodes=3000).episodes]
    assert abs(np.mean(returns) - 1 / 8) < 3 * np.std(returns) / np.sqrt(3000)


def test_chance_keeps_to_its_probabilities():
    batch = begun("backgammon", range(300))
    rolls = [adapter.state.history()[0] for adapter in batch.adapters.values()]
    assert set(rolls) == set(
        dict(pyspiel.load_game("backgammon").new_initial_state().chance_outcomes())
    )
    assert max(np.bincount(rolls)) < 25  # 10 are expected of each


@pytest.mark.parametrize(
    "game", ["leduc_poker(players=3)", "negotiation", "zerosum(game=negotiation())"]
)
def test_an_episode_s_luck_depends_on_its_seed_alone(game):
    rows = begun(game, [*range(12), *range(12)]).observe("player_0")
    np.testing.assert_array_equal(rows[:12], rows[12:])
    assert len(np.unique(rows, axis=0)) > 3


def test_a_seat_sees_its_information_state_or_else_its_observation():
    dice, noughts = (
        find_game(f"openspiel:{n}") for n in ("liars_dice(dice_sides=4)", "tic_tac_toe")
    )
    theirs = pyspiel.load_game("liars_dice(dice_sides=4)")
    assert dice.seats[0].observation_size == theirs.information_state_tensor_size()
    assert (noughts.seats[0].observation_size, noughts.seat_names) == (27, ("player_0", "player_1"))
    assert pyspiel_game(dice).get_parameters() == theirs.get_parameters()
    assert pyspiel_game(find_game("RockPaperScissors")) is None


@pytest.mark.parametrize(
    ("game", "tensor"), [("leduc_poker", "information_state"), ("backgammon", "observation")]
)
def test_rows_and_legal_moves_are_those_of_a_state_with_the_same_history(game, tensor):
    batch = begun(game, [7])
    for _ in range(3):
        state = pyspiel.load_game(game).new_initial_state()
        for move in batch.adapters[0].state.history():
            state.apply_action(move)
        (seat,) = [seat for seat in batch.game.seat_names if batch.to_act(seat)[0]]
        assert seat == f"player_{state.current_player()}"
        assert batch.observe(seat)[0].tolist() == getattr(state, f"{tensor}_tensor")()
        assert np.flatnonzero(batch.legal(seat)).tolist() == state.legal_actions()
        batch.step(dict.fromkeys(batch.game.seat_names, np.array([state.legal_actions()[-1:]])))


def test_an_illegal_move_forfeits():
    result = score("leduc_poker", lambda observations: np.zeros(len(observations)), episodes=3)
    assert result.opponent_wins == 3  # nobody may fold before a raise
    episode = result.episodes[0]
    assert (episode.ending, episode.illegal_moves["player_0"]) == ("forfeit", 1)
    assert episode.sparse_returns == {"player_0": -13, "player_1": 13}


def test_a_copy_goes_on_as_its_source_does_and_leaves_it_alone():
    source, copy = begun("leduc_poker", [1, 2]), find_game("openspiel:leduc_poker").make_batch(3)
    calls = dict.fromkeys(source.game.seat_names, np.ones((3, 1)))
    source.step({seat: rows[:2] for seat, rows in calls.items()})
    copy.copy_from(source, slots := np.array([1, 0, 1]))
    for _ in range(3):
        copied, step = copy.step(calls), source.step({s: rows[:2] for s, rows in calls.items()})
        np.testing.assert_array_equal(copy.observe("player_0"), source.observe("player_0")[slots])
    assert [copied.outcomes[slot] for slot in range(3)] == [step.outcomes[slot] for slot in slots]
    with pytest.raises(InputError, match="cannot be copied"):
        begun("negotiation", [0]).copy_from(begun("negotiation", [1]))


def test_it_is_known_by_its_version_and_travels():
    game = find_game(" OpenSpiel:goofspiel( num_cards=3, imp_info=True ) ; WIN=highest")
    assert game.name == "openspiel:goofspiel(imp_info=true, num_cards=3); win=highest"
    assert (game.opaque, game.turn_based, list(game.sources)) == (
        False,
        False,
        ["the version of open_spiel"],
    )
    batch = pickle.loads(pickle.dumps(game)).make_batch(1)
    batch.reset(np.array([0]), np.array([0], np.uint64))
    assert batch.to_act("player_0") == batch.to_act("player_1") == [True]


def test_only_a_name_that_points_to_a_file_or_a_player_needs_trust():
    assert needs_trust("openspiel:liars_dice(players=3); player.player_2=random") is None
    for rest in (
        "efg_game(filename=/a)",
        "misere(game=bargaining(instances_file=a))",
        "skat; player.player_0=b",
    ):
        assert needs_trust(f"openspiel:{rest}") == f"openspiel:{rest}"


values = st.text("a1.;, ()[]", max_size=6)
strings = st.recursive(
    values,
    lambda inner: st.dictionaries(st.sampled_from("xy"), inner).map(lambda p: GameString("g", p)),
    max_leaves=4,
).filter(lambda each: isinstance(each, GameString))


@given(strings)
def test_a_game_string_reads_back_the_same(string):
    assert GameString.read(f"{string}; win=game") == (string, "; win=game")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("leduc_pokr", "Did you mean 'leduc_poker'"),
        ("catch", "for one player"),
        ("mfg_garnet", "mean-field"),
        ("tarok", "neither an information-state tensor nor"),
        ("kuhn_poker(player=3)", "Did you mean 'players'"),
        ("kuhn_poker(players=many)", "Give a value like 2"),
        ("kuhn_poker(players=1)", "OpenSpiel cannot load"),
        ("kuhn_poker(3)", "by keyword"),
        ("negotiation(rng_seed=1)", "Leave out rng_seed"),
    ],
)
def test_what_cannot_be_played_is_refused_quietly(name, message, capfd):
    with pytest.raises(InputError, match=message):
        find_game(f"openspiel:{name}")
    assert capfd.readouterr().err == ""


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspiel", None)
    with pytest.raises(InputError, match=r"pip install 'rllib_aprl\[openspiel\]'"):
        find_game("openspiel:othello; max_steps=77")
