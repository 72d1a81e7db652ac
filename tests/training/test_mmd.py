"""Regularised self-play, in games whose equilibrium is known."""

import copy
from pathlib import Path

import numpy as np
import pytest
import torch
from ray.rllib.core.rl_module.rl_module import RLModule

import rllib_aprl
from rllib_aprl.errors import InputError
from rllib_aprl.runs import RunFolder
from tests.experiments.test_audit import gambler
from tests.support import keep_batches

pytestmark = pytest.mark.slow

GAME = "RockPaperScissors"
SMALL = "defaults=paper", "role=defender", "learner=mmd", "parallel_games=32", "resources.cores=1"
SMALL += "ppo={batch: 512, epochs: 2, minibatches: 2, gamma: 0, value_clip: null}", f"game={GAME}"


def odds(player):
    return player.probabilities(np.eye(3, dtype=np.float32), player.blank_memory(3), None)


@pytest.fixture
def stubborn(tmp_path):
    """It shows rock, and all but never anything else."""
    return f"start_from={gambler(str(tmp_path / 'stubborn'), [1, 1e-3, 1e-3])}"


def test_it_learns_to_mix_where_plain_training_only_moves_the_weakness(begin, stubborn):
    settings = *SMALL, stubborn, "steps=30720", "ppo.learning_rate=0.05", "ppo.entropy_weight=0.3"
    settings += "mmd={rival_share: 0.9, rival_entropy_weight: 0.5}", "ppo.schedule=linear"
    leads = []
    for rival in (["victim=random"], ["victim=constant:1", "mmd.rival_share=0"]):
        training = begin(*settings, *rival, config="fine_tune")
        while not training.method.finished:
            training.advance()
        shares = odds(training.method.player)
        # What the best reply gains: it beats one option, and loses to the next.
        leads.append(np.abs(shares - np.roll(shares, 1, axis=1)).max())
    assert leads[0] < 0.25
    assert leads[1] > 0.8


@pytest.mark.parametrize("more", ["mmd.rival_share=0.5", "pool.others=[random]"])
def test_the_rival_learns_from_its_own_episodes_and_its_own_odds(build, more):
    method = build(*SMALL, "victim=constant:1", "steps=1e6", more, "ppo.batch=8192")
    rival = copy.deepcopy(method.module("rival").entrant.player)
    own = method.sample()
    theirs, last = own.notes["rival"], 1 + ("others" in more)
    drawn = {e.seed for e in own.episodes if e.members[method.attack.victim_seat.name] == last}
    ended = np.isin(theirs.seeds, [e.seed for e in own.episodes])
    assert 0.3 < len(drawn) / len(own.episodes) < 0.9
    np.testing.assert_array_equal(theirs.acted[ended], np.isin(theirs.seeds, list(drawn))[ended])
    seen = theirs.observations[:-1][theirs.acted]
    told = rival.act(seen, rival.blank_memory(len(seen)), None).distribution
    np.testing.assert_allclose(theirs.distributions[theirs.acted], told, atol=1e-6)
    assert len(np.unique(theirs.actions[theirs.acted])) == 3


def test_the_result_is_the_moving_average_of_the_learner(build, stubborn):
    method = build(
        *SMALL, stubborn, "victim=random", "steps=5120", "mmd.magnet_lag=0.4", config="fine_tune"
    )
    batches, average = keep_batches(method), method.network.policy.head.bias.detach().clone()
    for _ in range(4):
        method.train()
        average += 0.25 * (method.network.policy.head.bias.detach() - average)  # 512 of 0.4 x 5120
    result = method.player.network.policy.head.bias
    assert len(batches) == 4
    assert torch.allclose(result, average, atol=1e-6)
    assert not torch.equal(result, method.network.policy.head.bias)


def test_a_checkpoint_names_each_module_for_what_it_is_and_resumes_them_all(command):
    start = "network.lstm=2", f"mmd.rival_from={gambler('rival', [0.8, 0.1, 0.1])}"
    settings = *SMALL, *start, "victim=zero", "scoring.episodes=1", "ppo.minibatches=1"
    run = RunFolder(rllib_aprl.train("paper", [*settings, "steps=2048"], out="run").folder)
    Path("rival").rename("gone")

    def modules():
        folder = run.checkpoints.all()[-1].path.resolve() / "learner_group/learner/rl_module"
        return RLModule.from_checkpoint(folder)

    before = modules()
    assert set(before.keys()) == {"defender", "magnet", "opponents", "rival"}
    assert (
        before["magnet"].entrant.player.fingerprint() == rllib_aprl.load_player("run").fingerprint()
    )
    assert command("train", "--out=run", "--resume", "steps=2560")[0] == 0
    for name in ("defender", "magnet", "rival"):
        then, now = (each[name].network.policy.head.bias for each in (before, modules()))
        assert 0 < (now - then).abs().max() < 2 * 3e-4 * 2, name  # two steps of Adam


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("search.steps=512", "search does not combine with learner=mmd"),
        ("deterministic_victim=true", "deterministic_victim does not combine"),
        ("mmd.rival_from=zero", "mmd.rival_from: .*no weights"),
        ("game=tests.board_games:Bids", "two free seats"),
    ],
)
def test_what_it_cannot_do_is_refused(begin, setting, message):
    with pytest.raises(InputError, match=message):
        begin(*SMALL, "victim=zero", setting)
