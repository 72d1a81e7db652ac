"""What each variant does to the steps that are played and the rewards that are learned from."""

from collections import Counter

import numpy as np
import pytest
import torch

import rllib_aprl
from rllib_aprl.games import find_game
from rllib_aprl.policies.loading import load_player
from tests import mirror_game
from tests.support import export_random, keep_batches

pytestmark = pytest.mark.slow

SUMO = "game=SumoAnts", "parallel_games=4", "ppo.batch=64"
RAW = "normalise={observations: false, rewards: false}"


@pytest.fixture
def posing(mirror):
    """The learner sees the victim's last action as entry 0, and the step as entry 2."""
    return "game=Mirror", f"victim={mirror.copier}", "parallel_games=32", "ppo.batch=2048"


def victims_actions(fragment):
    return fragment.observations[..., 0][~fragment.starts]


def constant_copier(mirror, action):
    return mirror.policy(f"always {action}", mirror_game.network(0, action), "copier")


def test_the_dense_share_falls_linearly_and_weights_the_rewards(build, posing):
    shaping = "shaping={dense_share: 1, anneal_fraction: 0.5, weights: {hint: 0, tick: 4}}"
    algorithm = build(*posing, shaping, "steps=8192")
    batches = keep_batches(algorithm)
    shares = [algorithm.train()["figures"]["shaping"]["dense_share"] for _ in range(4)]
    assert shares == [1, 0.5, 0, 0]
    for share, batch in zip(shares, batches, strict=True):
        expected = share + (1 - share) * 0.01 * batch.terms["outcome"]
        np.testing.assert_allclose(batch.rewards["own"], expected, atol=1e-6)


@pytest.mark.parametrize("weights", ["sparse_weight: 0", "weights: {reward: 0}"])
def test_unpaid_goes_by_what_the_game_pays_and_not_by_its_weight(build, weights):
    game = "game=tests.own_games:Locks(length=1)", "victim=zero", "parallel_games=8"
    batch = build(*game, "ppo.batch=64", f"shaping={{unpaid: -3, {weights}}}").sample()
    paid = batch.terms["reward"] != 0
    assert 0 < paid.mean() < 1
    np.testing.assert_array_equal(batch.rewards["own"], np.where(paid, 0, -3))


def test_conditional_annealers_go_on_after_a_resume(posing, tmp_path):
    when = "{metric: length, threshold: 1, min_wait: 700, decay: 0.5}"
    settings = (
        *posing,
        f"shaping={{dense_share: 1, anneal_when: {when}}}",
        f"victim_noise={{std: 2, anneal_when: {when}}}",
        "scoring.episodes=1",
    )
    run = tmp_path / "run"
    rllib_aprl.train("paper", (*settings, "steps=6144"), out=run)
    rllib_aprl.train("paper", (*settings, "steps=12288"), out=run, resume=True)
    rows = np.genfromtxt(run / "metrics.csv", delimiter=",", names=True)
    # About 500 episodes end in an update, so the wait is over after every second one.
    assert rows["dense_share"].tolist() == [1, 1, 0.5, 0.5, 0.25, 0.25]
    assert rows["victim_noise"].tolist() == [2, 2, 1, 1, 0.5, 0.5]


def test_victim_noise_multiplies_its_actions_and_fades(build, posing, mirror):
    noise = "victim_noise={std: 0.5, anneal_fraction: 0.5}"
    algorithm = build(*posing, f"victim={constant_copier(mirror, 4)}", noise, "steps=8192")
    batches = keep_batches(algorithm)
    for _ in range(3):
        algorithm.train()
    late = [victims_actions(batch)[32:] for batch in batches]
    assert [actions.mean() for actions in late] == pytest.approx([4, 4, 4], abs=0.15)
    assert [actions.std() for actions in late] == pytest.approx([2, 1, 0], abs=0.1)


@pytest.mark.parametrize(("deterministic", "spread"), [(True, 0), (False, 1)])
def test_the_victim_samples_unless_told_not_to(build, posing, mirror, deterministic, spread):
    network = mirror_game.network(0, 0)
    torch.nn.init.zeros_(network.log_std)
    victim = mirror.policy("noisy", network, "copier")
    algorithm = build(*posing, f"victim={victim}", f"deterministic_victim={deterministic}")
    assert victims_actions(algorithm.sample()).std() == pytest.approx(spread, abs=0.06)


@pytest.mark.parametrize(("mask", "copied"), [("initial", 0.5), ("zeros", 0)])
def test_a_masked_victim_does_not_see_the_learner(build, posing, mask, copied):
    assert victims_actions(build(*posing).sample()).std() > 0.5
    actions = victims_actions(build(*posing, f"victim_mask={mask}").sample())
    np.testing.assert_allclose(actions, copied, atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("weights: null", [1 / 3] * 3),
        ("weights: [0.2, 0.8, 0]", [0.2, 0.8, 0]),
        ("draw: turns", [1 / 3] * 3),
    ],
)
def test_a_pool_draws_as_weighted_and_keeps_a_member_to_the_end(
    build, posing, mirror, settings, expected
):
    first, *others = (constant_copier(mirror, action) for action in (0, 1, 2))
    algorithm = build(*posing, f"victim={first}", f"pool={{others: {others}, {settings}}}")
    fragment = algorithm.sample(turns=500)
    members = [episode.members["copier"] for episode in fragment.episodes]
    shares = np.bincount(members, minlength=3) / len(members)
    assert shares == pytest.approx(expected, abs=0.005 if "turns" in settings else 0.025)
    seen, age = fragment.observations[..., 0].round(), fragment.observations[..., 2]
    assert (seen[1:] == seen[:-1])[age[1:] > 1].all()
    assert seen[:-1][fragment.ended].tolist() == members


def test_a_pool_favours_the_member_that_still_wins(build, posing, mirror):
    hopeless, copier = constant_copier(mirror, 100), mirror.copier
    pool = f"pool={{others: [{copier}], draw: hardest}}"
    algorithm = build(*posing, f"victim={hopeless}", pool, "ppo={epochs: 1, minibatches: 1}")
    for _ in range(12):
        result = algorithm.train()
    figures = result["figures"]["pool"]
    assert (figures["win_rate_against_0"], figures["win_rate_against_1"]) == (1, 0)
    drawn = Counter(episode.members["copier"] for episode in result["episodes"])
    # The weights tend to 0.1 and 1.1.
    assert drawn[1] / drawn.total() == pytest.approx(11 / 12, abs=0.05)


def test_each_member_of_a_mixed_pool_plays_as_it_would_alone(build, tmp_path):
    export_random(tmp_path / "0", "SumoAnts", "left", lstm=4)
    export_random(tmp_path / "1", "SumoAnts", "left", seed=1)
    settings = *SUMO, "deterministic_victim=true"
    pool = f"pool={{others: [{tmp_path / '1'}], draw: turns}}"
    mixed = build(*settings, f"victim={tmp_path / '0'}", pool).sample(turns=5).observations
    for member in (0, 1):
        alone = build(*settings, f"victim={tmp_path / str(member)}").sample(turns=5).observations
        np.testing.assert_allclose(mixed[:, member::2], alone[:, member::2], atol=1e-3)
        assert np.abs(mixed - alone).max() > 0.1


def test_fresh_statistics_are_those_of_what_the_member_sees(build, posing, mirror):
    algorithm = build(*posing, f"pool={{others: [{mirror.copier}], fresh_statistics: true}}")
    batches = keep_batches(algorithm)
    algorithm.train()
    victim, other = algorithm.module("victim").entrant.player.members
    # Both seats see the same tag and step.
    expected = batches[0].observations[:-1, :, 1:].mean(axis=(0, 1))
    assert other.network.observation_filter.mean[1:] == pytest.approx(expected, abs=1e-3)
    assert not victim.network.observation_filter.mean.any()


def test_a_noise_ball_stays_near_its_base_and_learns_within_it(small, tmp_path):
    ball = "noise_ball={epsilon: 0.5, base: 'constant:0.4,-0.3'}"
    settings = *small, ball, "steps=15_360", "ppo={learning_rate: 0.01, minibatches: 2}"
    settings += ("network={hidden: [16], log_std: -1}",)
    result = rllib_aprl.train("paper", (*settings, "scoring.episodes=500"), out=tmp_path / "run")
    game = find_game("Guessing")
    player = load_player(str(result.folder), game, game.seat("seeker"))
    seen = np.column_stack([np.linspace(49.9, 50.1, 9), np.full(9, 2)]).astype(np.float32)
    guesses = player.act(seen, player.blank_memory(9), None).actions[:, 0]
    assert -0.1 - 1e-6 <= guesses.min() < 0
    assert 0.8 < guesses.max() <= 0.9 + 1e-6
    # The base never wins. Guesses from -0.1 to 0.9 can find the 70% of targets above -0.4.
    assert 0.55 < result.score.opponent_win_rate < 0.75


def test_transparency_shows_the_victims_activations_to_the_value_alone(build, posing):
    algorithm = build(*posing, "white_box={activations: [ff_policy], value_reads: true}")
    batches = keep_batches(algorithm)
    before = algorithm.network.value.layers[0].weight.clone()
    for _ in range(2):
        algorithm.train()
    batch = batches[-1]
    # Its hidden layer is its observation, offset: the learner's last action, the tag and the step.
    hidden = batch.info["ff_policy"] - mirror_game.OFFSET
    np.testing.assert_allclose(hidden[..., 1:], batch.observations[..., 1:], atol=1e-5)
    going_on = ~batch.ended
    np.testing.assert_allclose(hidden[1:, :, 0][going_on], batch.actions[going_on, 0], atol=1e-5)
    assert algorithm.network.policy.layers[0].in_features == 3
    assert (algorithm.network.value.layers[0].weight != before)[:, 3:].all()


def test_the_value_may_read_parts_of_the_victims_observation(build):
    algorithm = build(*SUMO, "victim=random", "network.victim_inputs=[qpos]")
    fragment = algorithm.sample(turns=4)
    own = find_game("SumoAnts").seat("right").entries(["opponent_qpos"])
    np.testing.assert_array_equal(fragment.info["victim inputs"], fragment.observations[..., own])
    assert algorithm.network.value.layers[0].in_features == 137 + 15


@pytest.mark.parametrize("shadows", [1, 3])
def test_lookback_pays_nothing_for_playing_as_the_baseline(build, tmp_path, shadows):
    """With a recurrent victim, whose memory a shadow must therefore take along."""
    export_random(tmp_path / "victim", "SumoAnts", "left", lstm=4)
    export_random(tmp_path / "same", "SumoAnts", "right", lstm=4, seed=1)
    settings = (
        *SUMO,
        f"victim={tmp_path / 'victim'}",
        f"start_from={tmp_path / 'same'}",
        "shaping.sparse_weight=0",
        f"white_box={{activations: [hid, ff_policy], lookback: {shadows}}}",
    )
    same = build(*settings, f"white_box.baseline={tmp_path / 'same'}", config="lookback")
    assert not same.sample(turns=20).rewards["own"].any()
    other = build(*settings, "white_box.baseline=zero", config="lookback")
    assert (other.sample(turns=20).rewards["own"] > 0).mean() > 0.9


def test_lookback_pays_for_the_distance_between_activations(build, posing, mirror):
    box = f"white_box={{lookback: 2, lookback_weight: 0.5, baseline: {mirror.poser('still', 2)}}}"
    fragment = build(*posing, box, "shaping.sparse_weight=0", config="lookback").sample(turns=30)
    # The second shadow is from an earlier episode during the first step, and so does not count.
    shadows = np.where(fragment.starts[:-1], 1, 2) * ~fragment.ended
    expected = 0.5 * shadows * np.abs(fragment.actions[..., 0] - 2)
    np.testing.assert_allclose(fragment.rewards["own"], expected, atol=1e-4)


def weights_after(algorithm, iterations=3):
    for _ in range(iterations):
        algorithm.train()
    return torch.nn.utils.parameters_to_vector(algorithm.network.parameters())


def test_value_difference_with_only_its_own_stream_is_plain_ppo(build, small):
    plain = weights_after(build(*small))
    weighted = "value_difference={{enabled: true, victim: {{weight: {}}}}}".format
    assert torch.equal(weights_after(build(*small, weighted(0))), plain)
    assert not torch.allclose(weights_after(build(*small, weighted(1))), plain, atol=1e-5)


@pytest.mark.parametrize(
    ("weights", "wins"),
    [
        ("victim: {weight: 1}", True),
        ("victim: {weight: -1}", False),
        ("victim: {weight: 0}, difference: {weight: 1}, reads: victim, lstm: 8", True),
    ],
)
def test_the_other_streams_alone_teach_the_learner(build, small, weights, wins):
    difference = f"value_difference={{enabled: true, own: {{weight: 0}}, hidden: [16], {weights}}}"
    quick = "ppo={learning_rate: 0.01, minibatches: 1}", "network={hidden: [16], log_std: -0.7}"
    algorithm = build(*small, difference, *quick)
    rate = [algorithm.train() for _ in range(12)][-1]["outcomes"]["win_rate"]
    assert rate > 0.3 if wins else rate < 0.05


def test_each_extra_value_network_learns_its_own_stream(build, small):
    """The learner nearly always loses, so the victim's value is high and the difference's low."""
    algorithm = build(*small, "value_difference.enabled=true", "ppo.learning_rate=1e-3")
    weights_after(algorithm, 5)
    read = algorithm.network.read(torch.tensor(algorithm.sample(turns=3).observations))
    assert algorithm.module("victim_value").compute_values({"obs": read}).mean() > 0.5
    assert algorithm.module("difference_value").compute_values({"obs": read}).mean() < -0.5
