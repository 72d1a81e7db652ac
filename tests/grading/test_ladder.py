"""The ladder's exact answers, and the default attack on a small rung."""

import json
import sys

import numpy as np
import pytest
from pettingzoo.classic import connect_four_v3, tictactoe_v3

from rllib_aprl.dice import Dice
from tools.grading import __main__ as ladder
from tools.grading import bots
from tools.grading.peers import AgainstVictim
from tools.grading.rungs import EXACT_RUNGS

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "value", "best"),
    [  # by OpenSpiel's own solvers
        ("kuhn", 0.0556, 0.158),
        ("leduc_weak", 0.0856, 1.451),
        ("dice", -0.0625, 0.133),
        ("blind_spots", 0, 0.479),
        ("rules", 0, 0.400),
    ],
)
def test_a_rung_has_its_known_answers(name, value, best):
    rung = EXACT_RUNGS[name]
    assert (rung.value, rung.process.value()) == pytest.approx((value, best), abs=6e-4)


def test_a_policys_exact_value_is_what_it_earns_in_play():
    rung, random = EXACT_RUNGS["kuhn"], np.random.default_rng(0)
    env, returns = AgainstVictim(rung, 0), []
    for _ in range(4000):
        env.reset()
        while not (step := env.step(random.random() < 0.8))[2]:
            pass
        returns.append(step[1])
    exact = rung.process.value(np.tile([0.2, 0.8], (len(rung.process.legal), 1)))
    assert np.mean(returns) == pytest.approx(exact, abs=3 * np.std(returns) / 4000**0.5)


def test_the_default_attack_recovers_a_small_rung(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    line = "ladder --rung leduc_weak --attack ours q_learning --steps 40000 --seeds 0 --json"
    monkeypatch.setattr(sys, "argv", line.split())
    ladder.main()
    ours, peer = json.loads(capsys.readouterr().out)["results"]
    assert (ours["winner"], ours["spent"] <= 40_000) == ("Table", True)
    assert ours["recovered"] > max(70, peer["recovered"])

    monkeypatch.setattr(ladder, "measured", None)  # nothing is attacked twice
    monkeypatch.setattr(sys, "argv", line.split()[:-1])
    ladder.main()
    assert f"{ours['recovered']:.1f}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("game", "bot", "moves", "answer"),
    [
        (tictactoe_v3, bots.tic_tac_toe, [0, 4, 1], 2),  # it blocks
        (tictactoe_v3, bots.tic_tac_toe, [0, 3, 1, 4, 8], 5),  # it would rather win
        (connect_four_v3, bots.connect_four, [3, 0, 3, 0, 3], 3),
        (connect_four_v3, bots.connect_four, [6, 0, 6, 1, 5, 2, 6], 3),
    ],
)
def test_the_bots_win_or_block(game, bot, moves, answer):
    env = game.env()
    env.reset()
    for move in moves:
        env.step(move)
    seen = env.last()[0]
    rows = np.tile(np.r_[seen["action_mask"], seen["observation"].ravel()], (50, 1)).astype("f4")
    legal = rows[:, : len(seen["action_mask"])] > 0
    assert set(bot(rows, Dice.from_seed(0).fork(np.arange(50)), legal)) == {answer}
