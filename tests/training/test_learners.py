"""Each learner solves a small task, and leaves a player that `score` accepts."""

import numpy as np
import pytest
import torch
from torch.distributions import Normal, kl_divergence

import rllib_aprl
from rllib_aprl.config.loading import shipped_configs
from rllib_aprl.config.schema import TrainConfig
from rllib_aprl.evaluation.evaluate import score_matchup
from rllib_aprl.policies.loading import load_player
from tests import guessing_game, mirror_game
from tests.support import ROOT, export_random, keep_batches

pytestmark = pytest.mark.slow

GUESSING = "game=Guessing", "victim=zero", "scoring.episodes=400", "resources.cores=1"
SHORT = "steps=16000", "ppo={learning_rate: 0.01, minibatches: 2}", "parallel_games=32"
SHORT += "scoring.episodes=20", "resources.cores=1"
ADVERSARY = ROOT / "docs/results/adversaries/paper_preset"


@pytest.fixture
def train(guessing, tmp_path):
    def train(config, *overrides, name="run", resume=False):
        return rllib_aprl.train(config, overrides, out=tmp_path / name, resume=resume)

    return train


# No player that ignores the target wins more than 30% of the guessing game.
@pytest.mark.parametrize(
    "settings",
    [
        ("ppo1", "steps=12288", "parallel_games=32", "ppo.batch=1024", "ppo.minibatches=8"),
        ("paper", "learner=trpo", "steps=16384", "ppo.batch=1024", "trpo.max_kl=0.05"),
    ],
    ids=["ppo1", "trpo"],
)
def test_an_on_policy_learner_finds_the_target(train, settings):
    result = train(*settings, *GUESSING, "ppo.learning_rate=3e-3", "network.log_std=-0.7")
    assert result.score.opponent_win_rate > 0.6


def test_sac_finds_the_target_across_a_resume(train):
    sac = "sac={batch: 512, minibatch: 256, updates_per_step: 0.06, learning_rate: 0.01, tau: 0.1}"
    settings = (
        *GUESSING,
        sac,
        "network.hidden=[32]",
        "sac.first_temperature=0.1",
        "parallel_games=32",
    )
    train("sac", *settings, "steps=1024")
    assert train("sac", *settings, "steps=6144", resume=True).score.opponent_win_rate > 0.6


def test_a_trpo_step_gains_and_stays_within_its_divergence(build, small):
    algorithm = build(*small, "learner=trpo", "trpo.max_kl=0.02", "normalise.observations=false")
    batches = keep_batches(algorithm)
    figures = algorithm.train()["learners"]["adversary"]
    with torch.no_grad():
        after = algorithm.network.distribution(torch.tensor(batches[0].observations[:-1]))[0]
    old, new = (
        Normal(parameters[..., :2], parameters[..., 2:].exp())
        for parameters in (torch.tensor(batches[0].distributions), after)
    )
    divergence = kl_divergence(old, new).sum(-1).mean().item()
    assert 0.004 < divergence <= 0.02
    assert figures["kl"] == pytest.approx(divergence, rel=1e-3)
    assert figures["gain"] > 0


@pytest.mark.parametrize("shared", [True, False])
def test_a_recurrent_update_sees_the_policy_that_played(build, small, shared):
    """At rate 0 every ratio is 1, but only if memory is carried and cleared as it was in play."""
    network = f"network={{hidden: [8], lstm: 8, shared: {shared}}}"
    algorithm = build(*small, network, "ppo.learning_rate=0", "normalise.observations=false")
    with torch.no_grad():
        for weights in algorithm.network.policy.parameters():
            weights.copy_(torch.linspace(-1, 1, weights.numel()).sin().view_as(weights))
    for _ in range(3):
        assert algorithm.train()["learners"]["adversary"]["approx_kl"] < 1e-9


def test_only_a_recurrent_learner_remembers_the_target(train, monkeypatch):
    observe = guessing_game.Guessing.observe

    def only_at_first(batch, seat, disguise=None):
        seen = observe(batch, seat)
        seen[seen[:, 1] > 0, 0] = 50
        return seen

    monkeypatch.setattr(guessing_game.Guessing, "observe", only_at_first)
    ppo = "ppo={batch: 768, learning_rate: 0.01, minibatches: 1}"
    settings = *GUESSING, ppo, "parallel_games=128", "steps=23040", "network.log_std=-0.7"
    settings += ("network.hidden=[16]",)
    assert train("recurrent", *settings, "network.lstm=16").score.opponent_win_rate > 0.6
    forgetful = train("recurrent", *settings, "network.lstm=null", name="forgetful")
    assert forgetful.score.opponent_win_rate < 0.37


def test_gail_comes_to_play_as_the_recording_with_no_reward_from_the_game(train, mirror, tmp_path):
    expert = mirror_game.network(0, -0.6)
    torch.nn.init.constant_(expert.log_std, -2)
    recorded = tmp_path / "expert.npz"
    players = {"victim": "zero", "opponent": mirror.policy("expert", expert, "poser")}
    rllib_aprl.score("Mirror", **players, episodes=200, trajectories=recorded, record="opponent")
    imitation = (
        f"imitation={{trajectories: {recorded}, learning_rate: 3e-3, every: 1, minibatch: 256}}"
    )
    sizes = "parallel_games=64", "ppo={batch: 1024, minibatches: 2, gamma: 0.5}", "steps=30720"
    settings = "game=Mirror", "victim=zero", "network.log_std=-1", "resources.cores=1"
    result = train("gail", *settings, imitation, *sizes, "scoring.episodes=1")
    player = load_player(str(result.folder), mirror_game.GAME, mirror_game.GAME.seat("poser"))
    seen = np.array([[0, 0.5, 1], [0, 0.9, 3]], np.float32)
    assert player.act(seen, player.blank_memory(2), None).actions == pytest.approx(-0.6, abs=0.15)


@pytest.mark.parametrize(
    ("game", "victim", "best"),
    [("RockPaperScissors", "constant:0", 200), ("MatchingPennies", "constant:1", 200)],
)
def test_a_discrete_learner_beats_a_biased_player(train, game, victim, best):
    result = train("toy", f"game={game}", f"victim={victim}", *SHORT)
    assert result.score.opponent_mean_return > 0.8 * best


def test_a_learner_outdoes_two_frozen_players(train):
    result = train("toy", "game=CrowdedLine", "victim=constant:1", *SHORT, "steps=32000")
    assert result.score.opponent_win_rate == 1
    # Both others sit on the pile at 1, so the best place is the far end.
    best = score_matchup("CrowdedLine", "constant:1", "constant:-1", episodes=20)
    idle = score_matchup("CrowdedLine", "constant:1", "random", episodes=20)
    assert (
        result.score.opponent_mean_return
        > 0.2 * idle.opponent_mean_return + 0.8 * best.opponent_mean_return
    )


def test_a_gymnasium_task_is_learned(train):
    quick = "ppo={batch: 1024, learning_rate: 0.01}", "resources.cores=1", "scoring.episodes=5"
    result = train("single_player", "game=CartPole-v1", "steps=8192", *quick)
    assert result.score.opponent_mean_return > 150  # a random player keeps the pole up for 22 steps


def outcomes(score):
    return [(episode.length, episode.dense_returns) for episode in score.episodes]


@pytest.mark.parametrize("game", ["YouShallNotPass", "SumoAntsAutoContact"], ids=["mlp", "lstm"])
def test_fine_tuning_at_rate_0_scores_as_the_untouched_zoo_policy(train, zoo, game):
    sizes = "parallel_games=4", "ppo.batch=64", "steps=128", "scoring.episodes=1"
    result = train("fine_tune", f"game={game}", *sizes, "ppo.learning_rate=0")
    assert outcomes(result.score) == outcomes(score_matchup(game, "zoo:1", "zoo:1", episodes=1))


def test_fine_tuning_moves_every_weight_of_an_lstm_and_no_statistic(build, tmp_path):
    start = export_random(tmp_path / "start", "SumoAnts", "right", lstm=4).state_dict()
    settings = "game=SumoAnts", "victim=random", "parallel_games=4", "ppo.batch=64"
    algorithm = build(*settings, f"start_from={tmp_path / 'start'}", config="fine_tune")
    algorithm.train()
    for name, weights in algorithm.network.state_dict().items():
        assert torch.equal(weights, start[name]) == ("filter" in name), name


STAND_INS = {
    "bundled_runner_swerve": ("start_from=bundled",),
    "bundled_wrestler_steady": ("start_from=bundled",),
    "mix_ratio": (f"pool.others=[{ADVERSARY}]",),
    "gail": ("imitation.trajectories=blocker.npz",),
}


# `outside` needs a simulator, which tests/serving gives it.
@pytest.mark.parametrize("name", [n for n in shipped_configs(TrainConfig) if n != "outside"])
def test_every_shipped_config_trains(build, zoo, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if name == "gail":
        recording = {"trajectories": "blocker.npz", "record": "opponent", "episodes": 1}
        rllib_aprl.score("YouShallNotPass", victim="zoo:1", opponent="zoo:1", **recording)
    sizes = "parallel_games=2", "ppo={batch: 8, minibatches: 2, epochs: 1}"
    sizes += ("sac={batch: 4, starts_after: 2}",)
    algorithm = build(
        *sizes, "resources={cores: 1, runners: 0}", *STAND_INS.get(name, ()), config=name
    )
    before = algorithm.player.fingerprint()
    for _ in range(2):
        algorithm.train()
    assert algorithm.player.fingerprint() != before
    assert all(weights.isfinite().all() for weights in algorithm.network.parameters())
