"""Games with turns and legal moves, and teams."""

import numpy as np
import pytest
import torch
from scipy.special import rel_entr, softmax

import rllib_aprl
from rllib_aprl.errors import InputError
from rllib_aprl.training.fragment import Fragment
from rllib_aprl.training.methods.sac import transitions
from tests.support import keep_batches

SMALL = "victim=random", "parallel_games=8", "ppo.batch=128", "resources.cores=1"
TIC_TAC_TOE = *SMALL, "game=pettingzoo.classic.tictactoe_v3:env", "network.hidden=[32]"
RAW = "normalise={observations: false, rewards: false}", "shaping.sparse_weight=1"
KEYS = "game=tests.training.small_games:Keys{}; opponent_seat=ann,bob".format


def free_squares(algorithm, batch):
    """At each of the learner's moves, from the stones on the board."""
    board = batch.observations[:-1][batch.acted][
        :, algorithm.attack.adversary_seat.entries(["observation"])
    ]
    return board.reshape(-1, 9, 2).sum(axis=2) == 0


def test_the_adversary_learns_to_beat_random_with_legal_moves_alone(build):
    algorithm = build(*TIC_TAC_TOE, "ppo={batch: 512, learning_rate: 0.01, minibatches: 2}")
    results = [algorithm.train() for _ in range(16)]
    rates = [result["outcomes"]["win_rate"] for result in results]
    assert rates[0] < 0.4  # playing second at random wins 28.8%
    assert np.mean(rates[-3:]) > 0.47
    assert not any(sum(e.illegal_moves.values()) for r in results for e in r["episodes"])


@pytest.mark.parametrize("network", ["lstm: null", "lstm: 4"])
def test_ppo_s_ratio_and_entropy_are_over_legal_moves(build, network):
    still = "ppo={learning_rate: 0, minibatches: 1}", f"network={{{network}}}"
    algorithm = build(*TIC_TAC_TOE, *RAW, *still)
    batches = keep_batches(algorithm)
    result = algorithm.train()
    figures, (batch,) = result["learners"]["adversary"], batches
    assert figures["approx_kl"] < 1e-9
    # A new network is all but uniform.
    options = free_squares(algorithm, batch).sum(axis=1)
    assert figures["entropy"] == pytest.approx(np.log(options).mean(), abs=1e-3)
    assert result["outcomes"]["victim_queries"] == 128 - len(options)


def test_trpo_s_divergence_is_over_legal_moves(build):
    algorithm = build(*TIC_TAC_TOE, *RAW, "learner=trpo")
    batches = keep_batches(algorithm)
    reported = algorithm.train()["learners"]["adversary"]["kl"]
    (batch,) = batches
    legal, seen = free_squares(algorithm, batch), batch.observations[:-1][batch.acted]
    after = algorithm.network.distribution(torch.tensor(seen))[0].detach().numpy()
    old, new = (
        softmax(np.where(legal, logits, -np.inf), axis=1)
        for logits in (batch.distributions[batch.acted], after)
    )
    assert 0 < reported == pytest.approx(rel_entr(old, new).sum(axis=1).mean(), rel=1e-2)


def test_evolution_imitation_and_what_they_leave_keep_to_legal_moves(begin, tmp_path):
    game, recorded = "pettingzoo.classic.tictactoe_v3:env", tmp_path / "games.npz"
    players = {"victim": "random", "opponent": "zero", "record": "opponent"}
    rllib_aprl.score(game, **players, episodes=4, trajectories=recorded)
    imitation = f"imitation={{trajectories: {recorded}, every: 1}}"
    training = begin(*TIC_TAC_TOE, imitation, "search={steps: 384, routine: true}")
    random = np.random.default_rng(0)
    for _ in range(4):
        result = training.advance()
        assert not any(sum(episode.illegal_moves.values()) for episode in result["episodes"])
        player, legal = training.method.player, random.random((50, 9)) < 0.5
        legal[:, 8] = True
        seen = np.zeros((50, training.attack.adversary_seat.observation_size), np.float32)
        moves = player.act(seen, player.blank_memory(50), None, legal).actions[:, 0]
        assert legal[np.arange(50), moves.astype(int)].all()
    batch = training.method.sample()
    paid = batch.rewards["own"] - 0.01 * batch.terms["reward"]
    np.testing.assert_array_equal(paid > 1e-6, batch.acted)


def test_a_move_earns_what_is_paid_on_the_other_s_move(build):
    algorithm = build(*TIC_TAC_TOE, *RAW, "ppo={gamma: 1, gae_lambda: 1}")
    batch = algorithm.sample(turns=30)
    targets = algorithm.experience.columns(batch, 0)["adversary"]["value_targets"].numpy()
    outcomes = {e.seed: e.sparse_returns["player_2"] for e in batch.episodes}
    expected = np.array([outcomes.get(seed, np.nan) for seed in batch.seeds[batch.acted].tolist()])
    assert (expected == -1).sum() > 20  # every loss comes on the other's move
    finished = ~np.isnan(expected)
    np.testing.assert_allclose(targets[finished], expected[finished], atol=1e-5)


def test_a_move_whose_reply_falls_in_the_next_batch_is_not_judged_without_it(build):
    algorithm = build(*TIC_TAC_TOE, *RAW)
    batch = algorithm.sample(turns=4)  # the other, the learner, the other, the learner
    assert batch.unresolved.tolist() == [[False] * 8] * 3 + [[True] * 8]
    advantages = algorithm.experience.columns(batch, 0)["adversary"]["advantages"].view(2, 8)
    assert advantages[0].all()
    assert not advantages[1].any()
    (first, second), replayed = batch.observations[[1, 3]], transitions(batch)
    np.testing.assert_array_equal(replayed["obs"], first)
    np.testing.assert_array_equal(replayed["new_obs"], second)


def test_joined_fragments_keep_each_last_observation_with_its_step(build):
    game = "game=tests.training.small_games:Spot(size=36, clock=True)"
    algorithm = build(*SMALL, game, "network.encoder=flat", "network.hidden=[]")
    algorithm.sample(turns=1)
    parts = [algorithm.sample(turns=3) for _ in range(2)]  # they end in different steps
    joined = Fragment.join(parts)
    seen = np.zeros_like(joined.observations[:-1])
    seen[joined.truncated] = joined.last_seen[joined.last_seen_rows[joined.truncated]]
    for part, own in zip(parts, np.split(seen, 2, axis=1), strict=True):
        np.testing.assert_array_equal(own.swapaxes(0, 1)[part.truncated.T], part.last_seen)
    clock = algorithm.attack.adversary_seat.entries(["clock"])[0]
    assert set(joined.last_seen[:, clock]) == {52}


@pytest.mark.parametrize("game", ["pettingzoo.classic.tictactoe_v3:env", "openspiel:tic_tac_toe"])
def test_rllib_s_stock_runner_takes_turns_and_keeps_to_legal_moves(build, game, ray_cluster):
    """The first shows its mask in the observation, and the second in the info."""
    if "openspiel" in game:
        pytest.importorskip("pyspiel")
    config = build(*SMALL, f"game={game}").config.copy(copy_frozen=False)
    algorithm = config.algo_class(config.evaluation(evaluation_interval=1))
    episodes = algorithm.eval_env_runner.sample(num_episodes=8)
    algorithm.stop()
    for episode in episodes:
        moves = [int(move) for each in episode.agent_episodes.values() for move in each.actions]
        assert 5 <= len(set(moves)) == len(moves) == len(episode)


def test_a_team_shares_one_network_and_a_win_and_each_seat_sees_its_own(build):
    algorithm = build(*SMALL, KEYS(""), "ppo.learning_rate=0.02", "network.hidden=[8]")
    mapping = [algorithm.config.policy_mapping_fn(seat, None) for seat in ("guard", "ann", "bob")]
    assert mapping == ["victim", "adversary", "adversary"]
    batches = keep_batches(algorithm)
    rates = [algorithm.train()["outcomes"]["win_rate"] for _ in range(8)]
    first = batches[0]
    named = first.actions[..., 0] == first.observations[:-1].argmax(axis=-1)
    np.testing.assert_array_equal(first.terms["reward"], named)
    anyone = named[:, :8] | named[:, 8:]
    assert (named[:, :8] != named[:, 8:]).any()
    np.testing.assert_array_equal(first.results, np.tile(np.where(anyone, 1, -1), 2))
    assert (first.game_steps, rates[0]) == (128, anyone.mean())
    assert batches[-1].terms["reward"].mean() > 0.9


def test_a_team_trains_with_the_victim_s_observations_and_rewards(build):
    extras = "network.victim_inputs=all", "value_difference.enabled=true", "search.steps=256"
    algorithm = build(*SMALL, KEYS(""), *extras)
    batches = keep_batches(algorithm)
    for _ in range(2):
        algorithm.train()
    for both in (batches[1].info["victim inputs"], batches[1].rewards["victim"]):
        np.testing.assert_array_equal(both[:, :8], both[:, 8:])


def test_a_team_of_unlike_seats_is_refused(build):
    with pytest.raises(InputError, match=r"same spaces.*bob has .*opponent_seat=ann.*player\.bob"):
        build(*SMALL, KEYS("(bob_sees=4)"))
