"""Objects that play one game at a time, on the game's own observations."""

import pickle
import random

import numpy as np
import pytest
from gymnasium.spaces import Discrete
from pettingzoo import ParallelEnv

import rllib_aprl
from rllib_aprl import InputError, load_player
from rllib_aprl.dice import Dice
from rllib_aprl.errors import RunError
from rllib_aprl.games import find_game
from rllib_aprl.games.sampling import sample_positions
from rllib_aprl.policies.composite import Pool
from rllib_aprl.policies.loading import PlayerSpec
from rllib_aprl.rollout import Entrant, Match
from tests.policies.penalties import GAME, Keeper, Penalties, corner, play, saves, saves_all

pytestmark = pytest.mark.slow

KEEPER = "bot:tests.policies.penalties:Keeper"
KICKS = 0


class Predicts:
    def reset(self):
        self.kick = -1

    def predict(self, obs, deterministic=False):
        self.kick += 1
        return np.array(corner(self.kick)), None


class Chooses(Keeper):
    act, choose = None, Keeper.act


def with_a_global(observation, agent, legal):
    global KICKS
    assert (agent, legal.tolist(), "wind" in observation) == ("keeper", [True] * 3, True)
    KICKS += 1
    return corner(KICKS - 1)


@pytest.mark.parametrize(
    "keeper",
    [
        KEEPER,
        f"{__name__}:Predicts",
        f"bot:{__name__}:Chooses.choose",
        f"bot:{__name__}:with_a_global",
        Keeper,
        Predicts(),
    ],
)
def test_each_episode_has_a_new_or_reset_bot(keeper):
    assert saves_all(keeper)


def test_a_bot_that_is_not_named_as_one_is_announced(caplog):
    assert saves_all(type("Unnamed", (Keeper,), {})(), episodes=2)
    assert "played as a bot" in caplog.text


def test_one_bot_in_two_seats_is_two_bots():
    assert saves_all(keeper := Keeper(), kicker=keeper, episodes=3)


@pytest.mark.parametrize(
    "bot",
    [
        lambda observation, space=Discrete(9): space.sample(observation["action_mask"]),  # noqa: B008
        lambda observation, info, space=Discrete(9): space.sample(info["action_mask"]),  # noqa: B008
    ],
)
def test_the_random_bot_of_pettingzoos_manual_keeps_to_legal_moves(bot):
    game = "pettingzoo.classic.tictactoe_v3:env"
    episodes = rllib_aprl.score(game, victim=bot, opponent="zero", episodes=20).episodes
    assert not any(episode.illegal_moves["player_1"] for episode in episodes)
    assert len({episode.length for episode in episodes}) > 2


class Moody:
    """Draws as it is made, from a generator of its own, from a global one and from a space."""

    batched = False

    def __init__(self):
        self.mood, self.own = random.randrange(3), np.random.default_rng(0)
        self.space = Penalties().action_space("keeper")

    def act(self, observation):
        return [1 + self.mood, self.own.integers(1, 4), self.space.sample()][random.randrange(3)]


@pytest.mark.parametrize("keeper", [Moody, Moody()])
def test_a_bot_is_seeded_by_its_episode(keeper):
    few, many = (saves(play(keeper, 12, slots=slots)) for slots in (2, 5))
    assert few == many
    assert len(set(many)) > 3


def test_generators_that_are_seeded_alike_do_not_make_episodes_alike():
    class Fixed:
        def reset(self):
            self.own = random.Random(0)

        def predict(self, observation):
            return self.own.randint(1, 3)

    assert len(set(saves(play(Fixed, 20, slots=8)))) > 4


@pytest.mark.parametrize(
    ("bot", "message"),
    [
        (lambda observation: 0, r"Given a batch of rows, .* As a bot, .*whole numbers"),
        (lambda observations: 1, r"shape \(\), not"),
        (type("Silent", (), {"predict": lambda self, seen: None})(), "answered None"),
        (type("Spiel", (), {"step": lambda self, state: 1})(), r"act\(observation, legal\)"),
    ],
)
def test_what_plays_in_neither_way_is_refused(bot, message):
    with pytest.raises(InputError, match=message):
        play(bot)


def test_a_bots_name_keeps_its_prefix_and_needs_trust(command, tmp_path):
    spec = PlayerSpec.parse("BOT:mine.py:Keeper")
    assert (spec.kind, spec.text) == ("bot", f"bot:{tmp_path}/cwd/mine.py:Keeper")
    status, _, message = command("score", GAME, "--victim", KEEPER, "--opponent", "zero")
    assert (status, "--trust-code" in message) == (2, True)


def test_a_step_can_be_asked_again_but_a_game_cannot_branch():
    bot = pickle.loads(pickle.dumps(load_player(KEEPER, GAME, trust_code=True)))
    seen = sample_positions(game := find_game(GAME), game.seat("keeper")).observations
    first = bot.act(seen[:1], bot.blank_memory(1), None).memory
    for _ in range(2):
        assert bot.act(seen[1:2], first, None).actions == corner(1) - 1
    with pytest.raises(RunError, match="cannot be taken back or branched"):
        bot.act(seen[2:3], first, None)
    assert not Pool([bot], [1]).can_branch


def test_a_pool_lets_go_of_its_bots():
    game, bot = find_game(GAME), load_player(KEEPER, GAME, trust_code=True)
    entrants = {"keeper": Entrant(Pool([bot, bot], [1, 1])), "kicker": Entrant(bot)}
    match, episodes = Match(game.make_batch(2), entrants, Dice.from_seed(0), 5), []
    while not match.over:
        episodes += match.play_turn().finished
    assert saves(episodes) == [episode.length for episode in episodes]
    assert not bot._open


class Cycles:
    """Rock, paper and scissors in turn."""

    batched, moves = False, 0

    def act(self, observation):
        self.moves += 1
        return self.moves % 3


def test_a_bot_is_attacked_in_other_processes_and_resumed(ray_cluster, tmp_path):
    settings = ["steps=6400", "resources.runners=1", "scoring.episodes=4"]
    rllib_aprl.train("toy", settings, victim=Cycles, out=tmp_path / "run")
    settings[0] = "steps=9600"
    result = rllib_aprl.train("toy", settings, victim=Cycles, out=tmp_path / "run", resume=True)
    assert result.score.opponent_win_rate == 1


class Capitals(ParallelEnv):
    possible_agents = ("North", "South")

    def observation_space(self, agent):
        return Discrete(2)

    action_space = observation_space

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return dict.fromkeys(self.agents, 0), {}

    def step(self, actions):
        self.agents = []
        return actions, actions, dict.fromkeys(actions, True), {}, {}


def test_a_bot_is_told_its_agent_as_the_game_calls_it():
    act = lambda self, observation, agent: int(agent == "North")  # noqa: E731
    bot = type("Named", (), {"batched": False, "act": act})
    assert rllib_aprl.score(f"{__name__}:Capitals", victim=bot, opponent=bot).victim_wins == 20


def test_a_parameter_that_no_bot_is_given_is_refused_with_those_that_are():
    bot = type("Masked", (), {"batched": False, "act": lambda self, observation, mask: 0})
    with pytest.raises(InputError, match=r"needs a parameter 'mask'.*legal, action_masks"):
        rllib_aprl.score(GAME, victim=bot, opponent="zero")
