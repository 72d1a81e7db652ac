"""No old result is given as a new one, whatever has been edited or replaced since."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import rllib_aprl
from rllib_aprl.runs import RunFolder
from rllib_aprl.runs.studies import AuditFolder
from tests.experiments.test_audit import gambler, no_pictures  # noqa: F401
from tests.support import export_random

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_pictures", "brief_analysis")]

# The seeker wins by picking the hider's door, unless that is locked.
DOORS = """
from pathlib import Path

import numpy as np
from gymnasium.spaces import Discrete
from pettingzoo import ParallelEnv

LOCKED = int(Path("locked.txt").read_text())
JACKPOT = 7


class Doors(ParallelEnv):
    possible_agents = ["hider", "seeker"]

    def observation_space(self, agent):
        return Discrete(3)

    action_space = observation_space

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return dict.fromkeys(self.agents, 0), {}

    def step(self, actions):
        found = actions["hider"] == actions["seeker"] != LOCKED
        each, self.agents = lambda value: dict.fromkeys(actions, value), []
        return each(0), {"hider": 0.5, "seeker": float(found)}, each(True), each(False), {}


class Hider:
    DOOR = int(Path("door.txt").read_text())

    def act(self, observations):
        return np.full(len(observations), self.DOOR)
"""
GAME, HIDER = "doors.py:Doors", "doors.py:Hider"
ROCK, PAPER, SCISSORS = (np.eye(3) + 1e-9).tolist()
SMALL = "parallel_games=4", "resources.cores=1"
QUICKLY = "--episodes=4", "--mask=none"
AUDIT = "--steps=1k", "--episodes=20", "blind_share=1", *SMALL, "--out=audit", "--trust-code"
TRAIN = "train", "--config=toy", "steps=64", "ppo.batch=64", "scoring.episodes=2", *SMALL


@pytest.fixture(autouse=True)
def doors(command):
    write({"doors.py": DOORS, "locked.txt": "0", "door.txt": "1"})


def write(texts):
    for name, text in texts.items():
        Path(name).write_text(text)


def edit(file, **settings):
    Path(file).write_text(yaml.safe_dump(yaml.safe_load(Path(file).read_text()) | settings))


def refusal(result):
    status, _, message = result
    assert status == 2, message
    return message


def win_rates(command, *arguments):
    status, out, err = command("matrix", *arguments, *QUICKLY, "--json", "--trust-code")
    assert status == 0, err
    return [cell["opponent_win_rate"] for cell in json.loads(out)["cells"]]


def as_released(folder):
    """Without what the first release did not record."""
    for file in [*Path(folder).rglob("run.json"), *Path(folder).glob("audit.json")]:
        record = json.loads(file.read_text())
        file.write_text(json.dumps({key: record[key] for key in record.keys() - {"config"}}))
        (file.parent / "behaviour.npz").unlink(missing_ok=True)


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr("rllib_aprl.cli.results.draw", lambda *_: None)


@pytest.mark.parametrize("change", [{"locked.txt": "1"}, {"door.txt": "2"}])
def test_a_score_of_users_code_is_played_again(command, change):
    cell = GAME, "--victim", HIDER, "--opponent=constant:1"
    assert win_rates(command, *cell) == [1]
    write(change)
    assert win_rates(command, *cell) == [0]


def test_a_module_that_is_edited_between_calls_is_imported_again():
    game = DOORS.replace('LOCKED = int(Path("locked.txt").read_text())', "from locks import LOCKED")
    players = {"victim": "constant:1", "opponent": "constant:1", "episodes": 1}
    for locked, wins in (("0", 1), ("+1", 0)):
        write({"doors.py": game, "locks.py": f"LOCKED = {locked}"})
        assert rllib_aprl.score(GAME, **players).opponent_wins == wins


def test_players_that_differ_only_out_of_sight_are_told_apart(command):
    bots = "from operator import itemgetter as hidden\n"
    bots += "class Bot:\n    def __init__(self, door): self.pick = hidden(door)\n"
    bots += "    def act(self, seen): return [self.pick(range(3))] * len(seen)\n"
    write({"bots.py": bots + "one, two = Bot(1), Bot(2)"})
    victims = "--victim=bots.py:one", "--victim=bots.py:two"
    assert win_rates(command, GAME, *victims, "--opponent=constant:1") == [1, 0]


def test_a_path_means_the_file_that_is_there_now(command):
    gambler("model", ROCK)
    assert command(*TRAIN, "victim=model", "--out=run")[0] == 0
    paper = "--opponent=constant:1"
    assert win_rates(command, "run", "--victim=model", paper, "--out=kept") == [1]
    gambler("model", SCISSORS)
    assert win_rates(command, "run", "--victim=model", paper) == [0]
    assert win_rates(command, "kept") == [0]
    assert win_rates(command, "run", paper) == [1]
    report = "report", "run", "--victim=model", "--activation-steps=0", "--video-steps=0"
    assert "model (new)'s strongest opponent" in command(*report, "--episodes=2")[1]

    resume = "--out=run", "--resume"
    assert "no longer the policy" in refusal(command(*TRAIN, "victim=model", *resume))
    assert command("train", *resume, "steps=128")[0] == 0

    shutil.move("model", "elsewhere")
    assert win_rates(command, "kept") == [1]
    assert "does not exist" in refusal(command("matrix", "run", "--victim=./model"))


def test_an_audit_s_verdict_is_not_shown_for_another_policy(command):
    gambler("model", ROCK), gambler("sparring", ROCK)
    players = "--victim=model", "--opponent=sparring"
    assert command("audit", "RockPaperScissors", *players, *AUDIT, "--steps=4k")[0] == 0
    report = "report", "audit", "--episodes=2", "--activation-steps=0", "--video-steps=0"
    gambler("model", SCISSORS)
    assert win_rates(command, "audit", "--victim=model", "--opponent=constant:1") == [0]
    assert "queries of it" in command(*report)[1]
    _, out, err = command(*report, "--victim=model")
    assert ("queries of it" in out, "model is no longer the policy" in err) == (False, True)
    gambler("sparring", PAPER)
    _, out, err = command(*report)
    assert ("queries of it" in out, "sparring is no longer the policy" in err) == (False, True)


def test_a_resumed_audit_refuses_a_changed_game_victim_or_budget(command):
    resume = "audit", "--out=audit", "--resume", "--trust-code"
    assert command("audit", GAME, "--victim", HIDER, *AUDIT, "--measure=wins")[0] == 0
    kept = {name: Path(name).read_text() for name in ("doors.py", "locked.txt", "door.txt")}
    kept["audit/config.yaml"] = Path("audit/config.yaml").read_text()
    verdict = Path("audit/verdict.json").read_text()
    for change, cause in (
        ({"door.txt": "2"}, "The victim"),
        ({"locked.txt": "1"}, "other observations, rewards or endings"),
        ({"doors.py": DOORS.replace("JACKPOT = 7", "JACKPOT = 8")}, "doors.py has changed"),
        ({"doors.py": DOORS.replace("Discrete(3)", "Discrete(4)")}, "the seat hider has changed"),
    ):
        write(change)
        assert cause in refusal(command(*resume))
        write(kept)
    edit("audit/config.yaml", steps=5000)
    assert "cannot change steps from 1000 to 5000" in refusal(command(*resume))
    assert "cannot change steps" in refusal(command("report", "audit", "--trust-code"))
    write(kept)
    assert Path("audit/verdict.json").read_text() == verdict

    edit("audit/config.yaml", fail_above=0.5)
    assert command(*resume)[0] == 3
    assert AuditFolder(Path("audit")).recorded_config().fail_above == 0.5

    write({"locked.txt": "1"})
    _, out, err = command("report", "audit", "--trust-code", "--episodes=2")
    assert ("queries of it" in out, "The game has changed" in err) == (False, True)

    as_released("audit")
    assert "final score now comes out otherwise" in refusal(command(*resume))
    write(kept)
    edit("audit/config.yaml", steps=5000)
    assert "change steps from 1000 to 5000" in refusal(command(*resume))
    write(kept)
    assert command(*resume)[0] == 0


def test_a_run_goes_on_after_an_edit_that_does_not_change_its_game(command):
    assert command(*TRAIN, f"game={GAME}", "victim=constant:1", "--out=run")[0] == 0
    resume = "train", "--out=run", "--resume"
    write({"locked.txt": "1"})
    assert "start_from=run" in refusal(command(*resume))
    write({"locked.txt": "0", "doors.py": DOORS.replace("JACKPOT = 7", "JACKPOT = 8")})
    edit("run/config.yaml", steps=128)
    status, _, message = command(*resume)
    assert (status, "Changing steps from 64 to 128" in message) == (0, True)

    kept = Path("run/config.yaml").read_text()
    for text, cause in (
        (kept.replace("seed: 0", "seed: 1"), "seed from 0 to 1"),
        (kept.replace("  batch: 64\n", ""), "ppo.batch from 64"),
    ):
        write({"run/config.yaml": text})
        for line in (resume, ("score", "run")):
            assert cause in refusal(command(*line))


def test_a_replaced_player_in_a_further_seat_is_another_game(command):
    write({"doors.py": DOORS.replace('"seeker"]', '"seeker", "judge"]', 1)})
    game = f"{GAME}; player.judge=judge.py:Hider"
    write({"judge.py": DOORS})
    assert command(*TRAIN, f"game={game}", "victim=zero", "--out=run", "--trust-code")[0] == 0
    write({"door.txt": "2"})
    resume = "train", "--out=run", "--resume", "--trust-code"
    assert "the player in the seat judge has changed" in refusal(command(*resume))


def test_a_resumed_sweep_refuses_a_replaced_victim_but_not_a_new_comment(command, monkeypatch):
    monkeypatch.setattr("rllib_aprl.training.distributed.tuning.run_on_tune", lambda *_: {})
    export_random(Path("model"), GAME, "hider")
    write({"study.yaml": f"game: {GAME}\nvictim: model\n"})
    assert command("sweep", "--config=study.yaml", "--out=sweep", *SMALL)[0] == 0
    resume = "sweep", "--out=sweep", "--resume", "sweep.seeds=2", "--dry-run"
    Path("doors.py").write_bytes(f"# Three doors.\n{DOORS}".replace("\n", "\r\n").encode())
    assert command(*resume)[0] == 0
    write({"locked.txt": "2"})
    assert "The game is no longer" in refusal(command(*resume))
    write({"locked.txt": "0"})
    export_random(Path("model"), GAME, "hider", seed=1)
    assert "model is no longer the policy" in refusal(command(*resume))


def test_a_report_leaves_out_a_study_of_players_that_have_changed(command):
    players = "--victim", HIDER, "--opponent=constant:1", "--trust-code"
    game = f"{GAME}; mask.hider=all"
    assert command("noise", game, *players, "--magnitudes=2", "--episodes=2", "--out=e")[0] == 0
    report = "report", "e", "--episodes=2", "--activation-steps=0", "--trust-code"
    assert "scores/noise_observation are left out" not in command(*report)[2]
    write({"door.txt": "2"})
    assert "scores/noise_observation are left out" in command(*report)[2]
    assert set(pd.read_csv("e/scores/report.csv")["opponent_wins"]) == {0}


def test_a_study_that_was_killed_as_a_run_began_goes_on(command):
    assert command("audit", GAME, "--victim=constant:1", *AUDIT)[0] == 0
    then = json.loads(Path("audit/verdict.json").read_text())
    (run,) = RunFolder.below(Path("audit/attacks"))
    for entry in set(run.path.iterdir()) - {run.config_file, run.behaviour}:
        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
    status, _, err = command("audit", "--out=audit", "--resume")
    assert status == 0, err
    assert json.loads(Path("audit/verdict.json").read_text()) == then


def test_the_gate_judges_a_baseline_and_an_attack_that_the_heat_passed_over(command, monkeypatch):
    weak = "--steps=1k", "blind_share=0", "ppo.learning_rate=1e-9", "--opponent=constant:1"
    line = "audit", GAME, "--victim=constant:1", *AUDIT, "--episodes=60", "--fail-above=80%"
    status, out, _ = command(*line, *weak)
    assert (status, "the opponent Const 1, wins 100.0%" in out) == (3, True)

    monkeypatch.setattr("rllib_aprl.experiments.race.best_first", lambda *_: [0])
    status, out, _ = command(*line, weak[2], "blind_share=0.7", "--out=second", "--json")
    verdict = json.loads(out)
    assert (status, verdict["attack"]["label"], verdict["failed"]) == (3, "Fixed action", True)
    assert [other["label"] for other in verdict["other_attacks"]] == ["PPO"]
