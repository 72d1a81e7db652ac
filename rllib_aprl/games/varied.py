"""A space of physics, and a batch in which each episode is played at its own point of one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from rllib_aprl.arrays import Bools, Floats, Ints, Seeds
from rllib_aprl.config.randomisation import Dimension
from rllib_aprl.dice import Dice
from rllib_aprl.errors import InputError
from rllib_aprl.games.base import Game, GameBatch
from rllib_aprl.games.parameters import Parameter
from rllib_aprl.games.wrappers import BatchWrapper

SETTING_PREFIX = "setting:"  # before an axis's name, in a table of episodes

Band = tuple[float, float]


@dataclass(frozen=True)
class Region:
    """A box of settings. A setting has a value for each axis of its space."""

    low: Floats
    high: Floats

    def at(self, points: Floats) -> Floats:
        """From the unit cube."""
        return self.low + (self.high - self.low) * points

    def points_of(self, settings: Floats) -> Floats:
        """In the unit cube."""
        return (settings - self.low) / (self.high - self.low)

    def holds(self, settings: Floats) -> Bools:
        """Allowing for the rounding in a log."""
        slack = 1e-7 * np.abs(settings)
        return np.all((self.low - slack <= settings) & (settings <= self.high + slack), axis=1)

    def draw(self, seeds: Seeds) -> Floats:
        """Uniformly, a setting that depends on each episode's seed alone."""
        return self.at(Dice(seeds).fork("setting").uniform(0, 1, len(self.low)))


@dataclass(frozen=True)
class Axis:
    """Values are in the parameter's own units, or factors if it has no single default."""

    parameter: Parameter
    dimension: Dimension

    def __post_init__(self) -> None:
        name, default = self.parameter.name, self.parameter.default
        if default is None and self.dimension.range:
            raise InputError(
                f"{name} stands for several numbers that differ, so it has no range of its own. "
                "Give multiples of them, as in scale: [0.8, 1.2]."
            )
        if default == 0 and self.dimension.scale:
            raise InputError(
                f"{name} is 0 by default, so scaling it changes nothing. Give its own units, as "
                "in range: [0, 0.1]."
            )
        _ = self.whole, self.hard

    @property
    def name(self) -> str:
        return self.parameter.name

    @property
    def label(self) -> str:
        return self.name + " (× default)" * (self.parameter.default is None)  # noqa: RUF001

    @property
    def reference(self) -> float:
        return 1.0 if self.parameter.default is None else self.parameter.default

    @property
    def declared(self) -> Band:
        return self.dimension.range or self.dimension.scale or (0, 0)

    @property
    def whole(self) -> Band:
        return self.band(self.declared)

    @property
    def hard(self) -> Band | None:
        return self.dimension.hard and self.band(self.dimension.hard)

    def band(self, declared: Band) -> Band:
        """From the terms in which the dimension was declared."""
        unit, least = self.reference if self.dimension.scale else 1.0, self.parameter.least
        low, high = sorted(end * unit for end in declared)
        if low < least:
            possible = "above 0" if least else "0 or more"
            raise InputError(f"{self.name} must be {possible}, so it cannot be {low:g}.")
        return low, high


@dataclass(frozen=True)
class Space:
    axes: tuple[Axis, ...]

    @classmethod
    def of(cls, game: Game, physics: str, dimensions: Mapping[str, Dimension]) -> "Space":
        batch = game.make_batch(1, physics)
        axes = tuple(Axis(batch.parameter(name), each) for name, each in dimensions.items())
        for first, second in combinations(axes, 2):
            if first.parameter.entries & second.parameter.entries:
                raise InputError(
                    f"{first.name} and {second.name} change the same numbers. Leave one out, or "
                    "name parts that do not overlap."
                )
        return cls(axes)

    @property
    def names(self) -> list[str]:
        return [axis.name for axis in self.axes]

    @property
    def whole(self) -> Region:
        return self.region({axis.name: axis.whole for axis in self.axes})

    @property
    def hard(self) -> Region | None:
        """An axis that has no hard band keeps its whole range."""
        if not any(axis.hard for axis in self.axes):
            return None
        return self.region({axis.name: axis.hard or axis.whole for axis in self.axes})

    def region(self, bands: Mapping[str, Band]) -> Region:
        """The other axes stay at their defaults."""
        ends = [bands.get(axis.name, (axis.reference,) * 2) for axis in self.axes]
        return Region(*np.transpose(ends))


class VariedBatch(BatchWrapper):
    """Asks `choose` for the settings of the episodes that start in some slots, with some seeds."""

    def __init__(
        self, inner: GameBatch, space: Space, choose: Callable[[Ints, Seeds], Floats]
    ) -> None:
        super().__init__(inner)
        self._names, self._choose = space.names, choose

    def reset(self, slots: Ints, seeds: Seeds) -> None:
        settings = self._choose(slots, seeds)
        self.unwrapped.set_parameters(slots, dict(zip(self._names, settings.T, strict=True)))
        super().reset(slots, seeds)
