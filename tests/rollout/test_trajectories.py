import numpy as np
import pytest

import rllib_aprl
from rllib_aprl.dice import Dice
from rllib_aprl.games import Seating, find_game
from rllib_aprl.policies.loading import load_player
from rllib_aprl.rollout.trajectories import read_episodes
from tests import mirror_game


def test_every_row_belongs_to_its_own_episode_and_step(mirror, tmp_path):
    path = tmp_path / "steps.npz"
    score = rllib_aprl.score(
        "Mirror",
        victim=mirror.copier,
        opponent=mirror.poser("poser", 2),
        episodes=200,
        trajectories=path,
        record="both",
        capture=["ff_policy"],
    )
    saved = dict(read_episodes(path, "copier"))
    assert list(saved) == list(range(200))
    for episode in score.episodes:
        arrays, steps = saved[episode.index], np.arange(episode.length)
        poses = np.where(steps == 0, mirror_game.DEFAULT_POSE, 2)
        seen = np.column_stack([poses, mirror_game.tags(episode.seed).repeat(len(steps)), steps])
        np.testing.assert_allclose(arrays["observations"], seen, atol=1e-6)
        np.testing.assert_allclose(arrays["ff_policy"], seen + mirror_game.OFFSET, atol=1e-5)
        np.testing.assert_allclose(arrays["actions"][:, 0], poses, atol=1e-5)
        assert arrays["rewards"].tolist() == [0.25] * (episode.length - 1) + [1.25]
        assert arrays["terms/hint"].tolist() == [100] * episode.length
        assert (arrays["seed"], arrays["winner"]) == (episode.seed, "copier")
        assert arrays["return"] == 1 + episode.length / 4
    with np.load(path) as plain:
        assert (plain["poser/000199/actions"] == 2).all()


@pytest.mark.parametrize(("name", "keys"), [("SumoHumans", 4), ("YouShallNotPass", 3)])
def test_the_zoos_activations_are_its_layers(zoo, name, keys):
    game = find_game(name)
    seat = Seating.of(game).victim
    player = load_player("zoo:1", game, seat)
    seen = Dice.from_seed(0).fork(np.arange(3)).normal(seat.observation_size)
    decision = player.act(seen, player.blank_memory(3), None)
    inner = player.activations(seen, decision)
    weights = {key: value.numpy() for key, value in player.network.state_dict().items()}

    def linear(layer, inputs):
        return inputs @ weights[f"{layer}.weight"].T + weights[f"{layer}.bias"]

    assert len(inner) == keys
    assert inner["ff_policy"].shape == inner["ff_value"].shape == (3, 128)
    for branch in ("policy", "value"):
        first = linear(f"{branch}.layers.0", inner["obs"])
        expected = np.maximum(first, 0) if "hid" in inner else np.tanh(first)
        np.testing.assert_allclose(inner[f"ff_{branch}"][:, : first.shape[1]], expected, atol=1e-4)
    last = inner["hid"] if "hid" in inner else inner["ff_policy"][:, 64:]
    np.testing.assert_allclose(linear("policy.head", last), decision.actions, atol=1e-4)


def test_action_noise_multiplies_the_actions_of_the_seat_named(mirror, tmp_path):
    players = {"victim": mirror.policy("still", mirror_game.network(0, 3), "copier")}
    players["opponent"] = mirror.poser("poser", 2)
    path = tmp_path / "steps.npz"
    options = {"episodes": 500, "trajectories": path, "record": "both"}
    rllib_aprl.score("Mirror", **players, opponent_action_noise=0.25, **options)
    posed, copied = (
        np.concatenate([arrays["actions"] for _, arrays in read_episodes(path, seat)])
        for seat in ("poser", "copier")
    )
    assert (posed.mean(), posed.std()) == pytest.approx((2, 0.5), abs=0.04)
    assert (copied == 3).all()


def test_only_moves_that_were_played_are_kept_with_all_that_they_earned(tmp_path):
    path, players = tmp_path / "steps.npz", {"victim": "zero", "opponent": "constant:1"}
    options = {"episodes": 3, "trajectories": path, "record": "opponent"}
    rllib_aprl.score("tests.own_games:SinBin", **players, **options)
    for _, steps in read_episodes(path, "wing"):
        assert steps["observations"].argmax(axis=1).tolist() == [0, 1, 4, 5, 7]
        assert steps["actions"].ravel().tolist() == steps["rewards"].tolist() == [1] * 5
        assert steps["terms/rival_loss"].tolist() == [-1, -3, -1, -2, -1]
        assert steps["return"] == 5
