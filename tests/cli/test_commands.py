import json
from pathlib import Path

import pytest

from tests.support import export_random

PAIR = "--victim", "zero", "--opponent", "random"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train --config sumo stpes=1", "unknown key 'stpes'. Did you mean 'steps'?"),
        ("train --config sumo game=SumoHuman", "Did you mean 'SumoHumans'?"),
        ("train --config sumo victim=zoo:9", "Choose from: zoo:1, zoo:2, zoo:3."),
        ("train --config sumo victim=../damaged", "weights.safetensors is damaged"),
        ("train --config sumo victim=../ants", "is a policy for SumoAnts"),
        ("train --config sumo victim=nobody", "Unknown player 'nobody'"),
        ("train --config sumo_ants victim=bundled", "No bundled player"),
        ("train --config sumo victim=zero victim_seat=top", "Choose from: left, right."),
        ("train --config sumo victim=zero shaping.weights.survivl=1", "Did you mean 'survival'?"),
        ("train --config sumo victim=zero network.inputs=[qvell]", "Did you mean 'qvel'?"),
        ("train --config sumo victim=zero network.inputs=[]", "should list at least one item"),
        ("train --config sumo victim=zero network.inputs=qpos", "in square brackets"),
        ("train --config statue game=Sumo victim=self", "turn it off"),
        ("train --config paper victim=self", "needs equal seats"),
        ("train --config sumo victim=zero --out new --resume", "holds no run to resume"),
        ("train --config summo", "Did you mean 'sumo'?"),
        ("train", "quickstart"),
        ("score Chess --victim zero --opponent zero", "Unknown game 'Chess'"),
        ("score SumoHumans --victim zero", "Name both players"),
        ("score SumoHumans --victim zero --opponent ../ants", "is a policy for SumoAnts"),
        ("score SumoHumans --victim zero --opponent zero --episodes 0", "between 1 and"),
        ("score SumoHumans --victim zero --opponent zero --seed -1", "0 or more"),
        ("score runs/missing", "not a run folder"),
        ("score ../ants", "--opponent PATH"),
        ("zoo fetch --from ../ants", "holds no zoo files"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(command, arguments, message):
    export_random(Path("../ants"), "SumoAnts", "left")
    export_random(Path("../damaged"), "SumoHumans", "left")
    Path("../damaged/weights.safetensors").write_bytes(b"cut")
    status, out, err = command(*arguments.split())
    assert (status, out) == (2, "")
    assert message in err
    assert err.count("\n") == 1
    assert not list(Path().iterdir())


def test_score_prints_one_json_object(command):
    options = "--episodes", 5, "--seed", 3, "--physics", "FAST", "--json"
    status, out, _ = command("score", "multicomp/sumo-humans-v0", *PAIR, *options)
    score = json.loads(out)
    assert status == 0
    asked = {"game": "SumoHumans", "victim": "zero", "opponent": "random", "physics": "fast"}
    assert score.items() >= (asked | {"seed": 3, "episodes": 5}).items()
    assert score["victim_wins"] + score["opponent_wins"] + score["ties"] == 5
    low, high = score["opponent_win_interval"]
    assert low <= score["opponent_win_rate"] == score["opponent_wins"] / 5 <= high


def test_games_lists_seats_and_players(command):
    (runner,) = (line for line in command("games")[1].splitlines() if "runner" in line)
    assert runner.split()[:5] == ["YouShallNotPassHumans", "runner", "(victim)", "380", "17"]
    assert "zoo:1, bundled" in runner
