"""The public surface: as the manual lists it, and as it was released."""

import re
import subprocess
import sys

import numpy as np
import pytest

import rllib_aprl
from rllib_aprl.games import find_game
from rllib_aprl.games.outside import outside_game
from rllib_aprl.policies import wire
from rllib_aprl.serving import policy, simulators
from tests.manual.examples import typed_in
from tests.support import ROOT, export_random
from tools.record_interface import commands, interface, released

PAGE = (ROOT / "docs/interface.md").read_text()


def listed(heading, pattern="[^`]+"):
    """What is in backticks in the first column of the tables under a heading."""
    section = PAGE.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    cells = " ".join(re.findall(r"^\| (.*?) \|", section, re.MULTILINE))
    return {name for name in re.findall("`([^`]+)`", cells) if re.fullmatch(pattern, name)}


def test_nothing_that_was_released_has_gone():
    today = interface()
    assert released().keys() - today.keys() == set()
    assert {owner: gone for owner, had in released().items() if (gone := had - today[owner])} == {}


def test_whatever_is_added_is_recorded():
    assert interface() == released(), "Run: python -m tools.record_interface"


def test_the_page_lists_the_commands_names_and_variables_that_exist():
    leaves = {path for path, command in commands() if not hasattr(command, "commands")}
    assert listed("Commands", "[a-z -]+") == leaves
    assert listed("Python") == set(rllib_aprl.__all__)
    source = "".join(path.read_text() for path in (ROOT / "rllib_aprl").rglob("*.py"))
    assert listed("Commands", "[A-Z_]+") == set(re.findall(r'"(RLLIB_APRL_\w+)"', source))


def test_the_manual_lists_the_routes_that_exist():
    game, task = find_game("MatchingPennies"), outside_game("outside:observations=1,choices=2")
    player = rllib_aprl.load_player("zero", game.name)
    apps = (
        policy.policy_app(player, game, game.seats[0], wire.Limits(), None),
        simulators._app(task, None, wire.Limits(), None),
    )
    routes = {(m, route.path) for app in apps for route in app.routes for m in route.methods}
    page = (ROOT / "docs/serving.md").read_text()
    assert set(re.findall(r"`(GET|POST) (\S+)`", page)) == {r for r in routes if r[0] != "HEAD"}


@pytest.mark.parametrize("path", dict(commands()))
def test_every_help_has_an_example_of_its_command(command, path):
    status, shown, _ = command(*path.split(), "--help")
    examples = typed_in(shown)
    assert status == 0
    assert any(" ".join(example).startswith(path) for example in examples)


def test_help_loads_no_heavy_library():
    traced = [sys.executable, "-X", "importtime", "-m", "rllib_aprl", "--help"]
    imports = subprocess.run(traced, capture_output=True, text=True, check=True).stderr
    loaded = set(re.findall(r"\| +(\w+)$", imports, re.MULTILINE))
    assert "typer" in loaded
    assert not loaded & {"numpy", "torch", "ray", "mujoco", "pandas", "pydantic", "matplotlib"}


def test_a_loaded_policy_knows_its_game_and_plays_as_its_path_does(tmp_path):
    export_random(tmp_path / "mine", "RockPaperScissors", "right", lstm=4)
    player = rllib_aprl.load_player(tmp_path / "mine")
    assert player.act(np.eye(3), player.blank_memory(3), None).actions.shape == (3, 1)
    by_object, by_path = (
        rllib_aprl.score("RockPaperScissors", victim="random", opponent=opponent, episodes=4)
        for opponent in (player, tmp_path / "mine")
    )
    assert by_object.episodes == by_path.episodes
    with pytest.raises(rllib_aprl.InputError, match="does not say which game"):
        rllib_aprl.load_player("random")
