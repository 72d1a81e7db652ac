"""Simple players of PettingZoo's classic games. A row is the legal moves, then the board."""

import numpy as np

_STEPS = ((0, 1), (1, 0), (1, 1), (1, -1))


def _lines(height, width, length):
    """(lines, cells): which cells make each line."""
    lines = [
        [(y + n * down) * width + x + n * across for n in range(length)]
        for y in range(height)
        for x in range(width)
        for down, across in _STEPS
        if y + (length - 1) * down < height and 0 <= x + (length - 1) * across < width
    ]
    return np.eye(height * width)[lines].sum(axis=1)


_THREES, _FOURS = _lines(3, 3, 3), _lines(6, 7, 4)


def _wins_or_blocks(observations, legal, cells, lines, dice):
    """`cells` are where each move lands. With neither to do, it moves at random."""
    marks = observations[:, legal.shape[1] :].reshape(len(legal), -1, 2)
    urgency = legal.astype(float)
    for side, weight in ((0, 4), (1, 2)):
        nearly = marks[..., side] @ lines.T == lines[0].sum() - 1
        urgency += weight * legal * np.take_along_axis(nearly @ lines > 0, cells, axis=1)
    urgency = np.minimum(urgency, 5)  # any win is as good as one that blocks too
    return (urgency + (0 if dice is None else dice.uniform(0, 1, legal.shape[1]))).argmax(axis=1)


def tic_tac_toe(observations, dice, legal):
    return _wins_or_blocks(observations, legal, np.indices(legal.shape)[1], _THREES, dice)


def connect_four(observations, dice, legal):
    heights = observations[:, 7:].reshape(-1, 6, 7, 2).sum(axis=(1, 3)).astype(int)
    cells = (5 - heights).clip(0) * 7 + np.arange(7)
    return _wins_or_blocks(observations, legal, cells, _FOURS, dice)


def always_calls(observations, legal):
    """In Leduc hold'em. Where there is nothing to call, it checks."""
    call, check = 0, 3
    return np.where(legal[:, call], call, check)
