import pytest

from rllib_aprl import InputError
from rllib_aprl.config import load_config
from rllib_aprl.games import find_game
from rllib_aprl.policies.base import ZeroPlayer
from rllib_aprl.policies.exported import export_policy
from rllib_aprl.policies.network_player import NetworkPlayer
from rllib_aprl.policies.networks import ActorCritic
from rllib_aprl.training.setup.attack import Attack
from tests.support import random_network

ANTS = "game=SumoAnts victim=random"
TOY = "game=RockPaperScissors victim=random"
RUNNER = "game=YouShallNotPass victim=bundled"
WHITE_BOX = "white_box.activations=[ff_policy]"


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        (f"{ANTS} learner=sac network.lstm=8", "network.lstm does not combine with learner=sac"),
        (f"{ANTS} learner=sac value_difference.enabled=true", "value_difference does not combine"),
        (f"{ANTS} learner=trpo network.shared=true", "does not combine with learner=trpo"),
        (f"{ANTS} learner=table", "learner=table needs an action that is one choice"),
        (f"{TOY} learner=table search.steps=9", "search does not combine with learner=table"),
        (f"{TOY} search.steps=9 search.poses=[[1]]", "does not combine with search.poses"),
        (f"{ANTS} search.steps=9 search.poses=[1,2]", "each of search.poses needs 8 entries"),
        (f"{ANTS} network.least_log_std=-1", "least_log_std needs start_from"),
        (f"{TOY} clone.steps=9 search.steps=9", "search does not combine with clone"),
        ("game=SumoAnts victim=self clone.steps=9", "with victim=self a clone.teacher"),
        ("game=mpe2.simple_push_v3:parallel_env victim=zero clone.steps=9", "the same spaces"),
        (f"{ANTS} learner=poo", "there is no method 'poo'.*ppo"),
        (f"{ANTS} network.encoder=convolutional", "needs a picture, and the right sees none"),
        (f"{ANTS} pool.others=[zero] {WHITE_BOX}", "white_box does not combine with pool"),
        (f"{TOY} victim_noise.std=1", "victim_noise does not combine with discrete actions"),
        (f"{TOY} learner=sac", "learner=sac does not combine with discrete actions"),
        ("game=SumoAnts victim=self pool.others=[zero]", "pool does not combine with victim=self"),
        ("game=Pendulum-v1 victim=null victim_noise.std=1", "with a task for one player"),
        ("game=Pendulum-v1 victim=zero", "is a task for one player"),
        (f"{ANTS} network.lstm=8 ppo.minibatches=3", "must divide parallel_games"),
        (f"{ANTS} noise_ball.epsilon=0.1", "Name a player with noise_ball.base"),
        (f"{ANTS} pool.others=[zero] pool.weights=[1]", "a weight for the victim and each"),
        (f"{ANTS} shaping.anneal_fraction=1 shaping.anneal_when.window=2", "do not combine"),
        (f"{ANTS} imitation.trajectories=nowhere.npz", "nowhere.npz does not exist"),
        (f"{ANTS} start_from=random", "^start_from: 'random' has no weights to train"),
        (f"{ANTS} pool.others=[zero,nobody]", "^pool.others: Unknown player 'nobody'"),
        (f"{TOY} noise_ball.epsilon=0.1", "noise_ball does not combine with discrete actions"),
        (
            f"{RUNNER} {WHITE_BOX} white_box.lookback=1 white_box.baseline=zero",
            "deterministic_victim",
        ),
        (f"{RUNNER} white_box.activations=[hid] white_box.value_reads=true", "hid"),
        ("game=Sumo victim=zero start_from=bundled", "network.hidden is .*128"),
    ],
)
def test_what_does_not_combine_is_refused_by_name(settings, named):
    with pytest.raises(InputError, match=named):
        Attack.prepare(load_config("paper", settings.split())).with_start()


def test_lookback_refuses_a_baseline_that_keeps_its_state_to_itself(monkeypatch):
    monkeypatch.setattr(ZeroPlayer, "can_branch", False)
    settings = f"{RUNNER} white_box.baseline=zero white_box.activations=[ff_policy]".split()
    with pytest.raises(InputError, match=r"^white_box\.baseline: .* keeps its state to itself"):
        Attack.prepare(load_config("lookback", settings))


def test_a_start_of_a_form_that_is_not_trained_here_is_refused(tmp_path):
    game = find_game("RockPaperScissors")
    seat = game.seat("right")
    spec = random_network(seat).architecture.model_copy(update={"activation": "elu"})
    export_policy(tmp_path / "start", NetworkPlayer(ActorCritic(spec)), game, seat, steps=0)
    with pytest.raises(InputError, match="form of network that is not trained here"):
        Attack.prepare(load_config("toy", [f"start_from={tmp_path / 'start'}"])).with_start()
