"""Games whose agents come in an order. It imports little, since a second process makes them."""

from gymnasium.spaces import Dict, Discrete

from tests.own_games import Written

NAMES = ["north", "east", "south", "west"]


class Compass(Written):
    def __init__(self, kind="list", keys="list", size=4):
        kinds = {"list": list, "set": set, "from_set": lambda names: list(set(names))}
        self.possible_agents = kinds[kind](NAMES[:size])
        seen = Dict([(key, Discrete(2)) for key in kinds[keys]("zyxwvuts")])
        self.spaces = dict.fromkeys(NAMES, (seen, Discrete(2)))

    def show(self):
        return {agent: dict.fromkeys("zyxwvuts", 0) for agent in self.agents}

    def play(self, actions):
        return {agent: place for place, agent in enumerate(actions)}, self.agents, (), {}


class Plain(Written):
    def __init__(self):
        self.possible_agents = ["white", "black", "red", "green", "blue"]
        self.spaces = dict.fromkeys(self.possible_agents, (Discrete(2), Discrete(2)))

    def show(self):
        return dict.fromkeys(self.agents, 0)

    def play(self, actions):
        return {}, self.agents, (), {}


class Wrapped(Plain):
    def __init__(self):
        self.possible_agents = ["a", "b", "c", "d", "e", "f", "g", "h"]
        self.spaces = dict.fromkeys(self.possible_agents, (Discrete(2), Discrete(2)))


def wrapped():
    from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv

    return ParallelPettingZooEnv(Wrapped())


def only_here():
    return MADE_HERE.pop()


MADE_HERE = []
