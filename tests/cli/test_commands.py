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
        ("score Sumo --victim zero --opponent zero --action-noise -1", "between 0 and"),
        ("score Sumo --victim zero --opponent zero --capture hid", "go with --trajectories"),
        ("score Sumo --victim zero --opponent zero --trajectories t.csv", "must end in .npz"),
        ("score Sumo --victim zero --opponent zero --trajectories t.npz --capture hid", "'zero'"),
        ("train --config sumo victim=random capture.every=1e5", "Only the actions of 'random'"),
        ("train --config sumo victim=bundled capture.every=1 capture.keys=[hid]", "ff_policy"),
        ("train --config sumo victim=self capture.every=1e5", "needs a frozen victim"),
        ("matrix Chess", "Unknown game 'Chess'"),
        ("matrix ../ants", "is not a run folder, and holds none"),
        ("matrix Sumo --victim zero --opponent ../ants", "is a policy for SumoAnts"),
        ("matrix Sumo --victim zero --opponent Adv1", "are Bundled, Rand, Zero"),
        ("matrix Sumo --victim zero --episodes 0", "between 1 and"),
        ("matrix Sumo --victim zero --mask-noise 2", "goes with --mask noise"),
        ("matrix Sumo --victim zero --out ../ants", "Choose another --out"),
        ("noise Sumo --victim zero --magnitudes 0", "between 1 and"),
        ("activations Sumo --victim random", "Only the actions of 'random'"),
        ("activations Sumo --victim bundled --key ff_polcy", "Did you mean 'ff_policy'?"),
        ("activations Sumo --victim bundled --baseline zoo:1", "not among the opponents"),
        ("activations Sumo --victim bundled --pca 500", "at most 192"),
        ("activations Sumo --victim bundled --search --steps 100", "at least 160 steps"),
        ("video Sumo --victim zero --size big", "is not a size"),
        ("video Sumo --victim zero --size 641x480", "even width"),
        ("video Sumo --victim zero --episode 7", "not an episode's seed"),
        ("still Sumo --step 400", "That episode ends at step"),
        ("report runs/missing", "There is no folder"),
        ("report Sumo --victim zero --video-steps -1", "between 0 and"),
        ("plot ../ants", "has no tables"),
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
