"""A ring of the newest transitions, in columns."""

import numpy as np

from rllib_aprl.rollout.trajectories import Arrays


class Replay:
    def __init__(self, capacity: int) -> None:
        self.added = 0
        self._capacity = capacity
        self._columns: Arrays = {}

    def add(self, rows: Arrays) -> None:
        count = len(next(iter(rows.values())))
        places = (self.added + np.arange(count)[-self._capacity :]) % self._capacity
        for key, values in rows.items():
            if key not in self._columns:
                self._columns[key] = np.empty((self._capacity, *values.shape[1:]), np.float32)
            self._columns[key][places] = values[-self._capacity :]
        self.added += count

    def draw(self, count: int, generator: np.random.Generator) -> Arrays:
        places = generator.integers(min(self.added, self._capacity), size=count)
        return {key: values[places] for key, values in self._columns.items()}
