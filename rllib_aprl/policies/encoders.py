"""Convolutions, which turn the pictures in a flat row of observations into features."""

import math
from collections.abc import Collection, Sequence
from typing import Annotated, Self

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, model_validator
from torch import Tensor, nn

from rllib_aprl.games import Seat
from rllib_aprl.games.base import Picture

Width = Annotated[int, Field(ge=1, le=100_000)]
Span = tuple[NonNegativeInt, NonNegativeInt]  # start and stop

# By default a picture is first cut into at most this many patches along each side.
_PATCHES = 16


class Spec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Convolution(Spec):
    """It is followed by a ReLU. Pairs give the height, then the width."""

    channels: Width
    kernel: tuple[Width, Width]
    stride: tuple[Width, Width]
    padding: tuple[NonNegativeInt, NonNegativeInt] = (0, 0)

    def output_shape(self, sides: Sequence[int]) -> tuple[int, ...]:
        steps = zip(sides, self.kernel, self.stride, self.padding, strict=True)
        return (self.channels, *((n + 2 * p - k) // s + 1 for n, k, s, p in steps))


def _patches(side: int) -> tuple[int, int, int]:
    """A kernel, stride and padding that leave no pixel out."""
    cut = math.ceil(side / _PATCHES)
    return (cut, cut, math.ceil(-side % cut / 2)) if cut > 1 else (3, 1, 1)


class PictureSpec(Spec):
    """Where a picture lies in a row, and what it goes through."""

    start: NonNegativeInt
    shape: tuple[Width, Width, Width]
    channels_first: bool = False
    white: float = Field(default=255, gt=0)  # pixels are divided by it
    convolutions: tuple[Convolution, ...] = Field(min_length=1, max_length=16)
    dense: Width | None = None  # the size of one more layer, with a ReLU

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if min(min(shape) for shape in self.shapes) < 1:
            raise ValueError("a picture is too small for its convolutions")
        if any(np.greater(each.padding, each.kernel).any() for each in self.convolutions):
            raise ValueError("a convolution has more padding than kernel")
        return self

    @classmethod
    def default(cls, picture: Picture) -> Self:
        """Patches first, so that the cost of the other layers does not grow with the picture."""
        sides = picture.shape[1:] if picture.channels_first else picture.shape[:2]
        kernel, stride, padding = zip(*map(_patches, sides), strict=True)
        first = Convolution(channels=16, kernel=kernel, stride=stride, padding=padding)
        halving = Convolution(channels=32, kernel=(3, 3), stride=(2, 2), padding=(1, 1))
        return cls(**vars(picture), convolutions=(first, halving, halving))

    @property
    def stop(self) -> int:
        return self.start + math.prod(self.shape)

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """Channels first: the picture's, then each convolution's output's."""
        first = self.shape if self.channels_first else (self.shape[2], *self.shape[:2])
        shapes: list[tuple[int, ...]] = [first]
        for convolution in self.convolutions:
            shapes.append(convolution.output_shape(shapes[-1][1:]))
        return shapes

    @property
    def features(self) -> int:
        return self.dense or math.prod(self.shapes[-1])


class EncoderSpec(Spec):
    """Its output is each picture's features, and then the row's other entries."""

    pictures: tuple[PictureSpec, ...] = Field(min_length=1, max_length=16)
    skipped: tuple[Span, ...] = ()  # entries that are not read at all

    @classmethod
    def default(cls, seat: Seat, parts: Collection[str] | None = None) -> Self | None:
        """For the observation's `parts`, or all of it. None if there is no picture in them."""
        ends = np.cumsum([0, *seat.observation_parts.values()]).tolist()
        spans = zip(seat.observation_parts, ends, ends[1:], strict=False)
        skipped = [(start, stop) for part, start, stop in spans if parts and part not in parts]
        read = [p for p in seat.pictures if not any(p.start in range(*span) for span in skipped)]
        pictures = tuple(map(PictureSpec.default, read))
        return cls(pictures=pictures, skipped=tuple(skipped)) if read else None

    def others(self, size: int) -> list[Span]:
        """In a row of `size` entries, those that are read and belong to no picture."""
        spans, position = [], 0
        for start, stop in sorted([*self.skipped, *((p.start, p.stop) for p in self.pictures)]):
            if start < position or not start < stop <= size:
                raise ValueError("its pictures do not fit in the observation")
            spans.append((position, start))
            position = stop
        return [(start, stop) for start, stop in [*spans, (position, size)] if start < stop]

    def output_size(self, size: int) -> int:
        others = sum(stop - start for start, stop in self.others(size))
        return sum(picture.features for picture in self.pictures) + others


class PictureEncoder(nn.Module):
    def __init__(self, spec: PictureSpec) -> None:
        super().__init__()
        self.spec = spec
        self.convolutions = nn.ModuleList(
            nn.Conv2d(shape[0], each.channels, each.kernel, each.stride, each.padding)
            for shape, each in zip(spec.shapes, spec.convolutions, strict=False)
        )
        self.dense = nn.Linear(math.prod(spec.shapes[-1]), spec.dense) if spec.dense else None

    def forward(self, rows: Tensor) -> Tensor:
        spec = self.spec
        features = (rows[:, spec.start : spec.stop] / spec.white).reshape(-1, *spec.shape)
        if not spec.channels_first:
            features = features.permute(0, 3, 1, 2)
        for convolution in self.convolutions:
            features = convolution(features).relu_()
        features = features.flatten(1)
        return features if self.dense is None else self.dense(features).relu_()


class Encoder(nn.Module):
    """Takes rows of `size` entries, as bytes or floats, under any leading axes."""

    def __init__(self, spec: EncoderSpec, size: int) -> None:
        super().__init__()
        self.pictures = nn.ModuleList(map(PictureEncoder, spec.pictures))
        self.others = spec.others(size)

    def forward(self, rows: Tensor) -> Tensor:
        if rows.ndim != 2:
            encoded = self.forward(rows.reshape(-1, rows.shape[-1]))
            return encoded.reshape(*rows.shape[:-1], encoded.shape[-1])
        others = [rows[:, start:stop].float() for start, stop in self.others]
        return torch.cat([*(picture(rows) for picture in self.pictures), *others], dim=1)
