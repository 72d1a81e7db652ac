"""Each example of the architecture page is added by its one row, and then used by a command."""

import json
from pathlib import Path

import pandas as pd
import pytest

from rllib_aprl.games import GAMES
from rllib_aprl.policies import loading
from rllib_aprl.training import rllib_config
from tests.manual.examples import python_blocks


@pytest.fixture
def variant(monkeypatch):
    """Adds the game and the format."""
    spaces = [{} for _ in range(3)]
    for block, space in zip(python_blocks("architecture.md"), spaces, strict=True):
        exec(block, space)
    game, player_format, callback = (space["ROW"] for space in spaces)
    monkeypatch.setitem(GAMES, game.name, game)
    monkeypatch.setattr(loading, "FORMATS", (*loading.FORMATS, player_format))
    return callback


def test_a_new_format_plays_a_new_game(command, variant):
    Path("firm.pose").write_text("0.25")
    _, out, _ = command("score", "tug", "--victim=zero", "--opponent=firm.pose", "--json")
    assert json.loads(out)["opponent_mean_return"] == 200 * 0.25


def test_a_new_variant_changes_what_is_learned(command, variant, monkeypatch):
    monkeypatch.setattr(rllib_config, "CALLBACKS", [*rllib_config.CALLBACKS, variant])
    settings = "game=Tug victim=zero steps=8192 ppo.batch=512 resources.cores=1 scoring.episodes=1"
    assert command("train", "--config=small_game", "--out=run", *settings.split())[0] == 0
    effort = pd.read_csv("run/metrics.csv")["effort"]
    assert effort.iloc[-1] < 0.85 * effort.iloc[0]
