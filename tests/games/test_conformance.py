"""Other libraries' games are played just as those libraries play them."""

import pkgutil
import re
from importlib.util import find_spec

import pytest

from rllib_aprl.errors import RunError
from rllib_aprl.games import find_game
from rllib_aprl.games.own import conformance, order
from rllib_aprl.games.own.batch import OwnBatch
from rllib_aprl.games.own.conformance import check_conformance

pytestmark = pytest.mark.slow

RAFFLE = "tests.board_games:Raffle"
OPEN_SPIEL = """
    backgammon bargaining blotto breakthrough checkers clobber connect_four coop_box_pushing
    crazy_eights dark_hex dots_and_boxes dou_dizhu einstein_wurfelt_nicht euchre
    first_sealed_auction gin_rummy go(board_size=5) goofspiel hanabi hearts hex(board_size=5)
    kuhn_poker kuhn_poker(players=3) laser_tag(horizon=40) leduc_poker lewis_signaling
    liars_dice(dice_sides=4) mancala markov_soccer matching_pennies_3p matrix_pd negotiation nim
    oh_hell oshi_zumo othello oware pentago phantom_ttt pig(winscore=20) python_kuhn_poker sheriff
    skat tic_tac_toe tiny_hanabi trade_comm turn_based_simultaneous_game(game=matrix_rps())
    universal_poker
"""
OURS = [
    RAFFLE,
    "tests.board_games:wrapped",
    "tests.board_games:twice_wrapped",
    "tests.board_games:Doors(moves=tuple)",
    "tests.board_games:Screen",
    "tests.own_games:Relay",
    "tests.own_games:SinBin",
    "tests.own_games:SinBin(manner='still listed')",
    "tests.own_games:calls",
]


def modules(package):
    listed = pkgutil.iter_modules(find_spec(package).submodule_search_locations)
    return [f"{package}.{each.name}" for each in listed if re.search(r"_v\d+$", each.name)]


CLASSIC = [
    f"{module}:env" + "(board_size=7)" * ("go_" in module)
    for module in modules("pettingzoo.classic")
]
MPE = [
    f"{module}:{make}(max_cycles=6)"
    for module in modules("mpe2")
    for make in ("env", "parallel_env")
    if module != "mpe2.simple_v3"  # which is for one player
]


@pytest.mark.filterwarnings("ignore:.*precision lowered")
@pytest.mark.parametrize(
    "name", [*CLASSIC, *MPE, *(f"openspiel:{game}" for game in OPEN_SPIEL.split()), *OURS]
)
def test_observations_turns_legal_moves_and_returns_are_the_library_s(name, monkeypatch):
    # A second process would confirm the order of MPE's seats, as `test_order` tests.
    monkeypatch.setattr(order, "_orders", lambda spaces: [])
    monkeypatch.setattr(conformance, "STEPS_AN_EPISODE", 400)
    found = check_conformance(find_game(name), 1 if "chess" in name else 2)
    assert found.repeats
    assert found.steps >= found.episodes >= 1


@pytest.mark.parametrize(
    ("method", "change", "message"),
    [
        ("observe", lambda rows: rows / 2, "another observation in step 1"),
        ("legal", lambda legal: legal & [True, True, False], "other moves in step 1"),
        ("to_act", lambda acting: acting | True, r"asks \['a'\] in step 1"),
    ],
)
def test_the_check_finds_a_difference(monkeypatch, method, change, message):
    true = getattr(OwnBatch, method)
    monkeypatch.setattr(OwnBatch, method, lambda *arguments: change(true(*arguments)))
    with pytest.raises(RunError, match=message):
        check_conformance(find_game(f"{RAFFLE}(luck=0)"), 1)


def test_games_describes_and_checks_a_game(command):
    status, out, _ = command(
        "games", "openspiel:kuhn_poker(players=3); opponent_seat=player_0,player_2"
    )
    assert (status, out.count("played by the opponent's team")) == (0, 2)
    for words in ("take turns", "Legal moves: from an action mask", "in the 20 episodes"):
        assert words in out
    assert "Legal moves: entries 9-12" in command("games", "tests.board_games:Doors")[1]
    assert (
        "Picture: 20x24x3 bytes, channels last" in command("games", "tests.board_games:Screen")[1]
    )


def test_games_fails_on_a_reward_that_the_library_s_loop_would_lose(command):
    status, _, error = command("games", f"{RAFFLE}(fault=abrupt, luck=0)")
    assert (status, "before it is removed" in " ".join(error.split())) == (1, True)
    assert command("games", f"{RAFFLE}(fault=abrupt, luck=0)", "--episodes", 0)[0] == 0


def test_a_game_that_ignores_its_seed_is_not_called_wrong(command):
    status, out, _ = command("games", f"{RAFFLE}(fault=unseeded, luck=0)")
    assert (status, "Not checked: the same seed" in out) == (0, True)
