"""A bare loop over one copy of `simple_push`, with random actions and no learning."""

from mpe2 import simple_push_v3

from tools.benchmark.trial import Lap, Trial, timed


def laps(trial: Trial) -> list[Lap]:
    game, steps = simple_push_v3.parallel_env(), trial.config().ppo.batch
    game.reset(seed=0)

    def play() -> int:
        for _ in range(steps):
            if not game.agents:
                game.reset()
            game.step({agent: game.action_space(agent).sample() for agent in game.agents})
        return steps

    return [timed(play) for _ in range(1 + trial.laps)][1:]
