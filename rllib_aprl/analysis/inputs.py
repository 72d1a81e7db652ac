"""Which of the victim's inputs an attack takes furthest outside what it sees in normal play."""

from collections.abc import Sequence

import numpy as np

from rllib_aprl.analysis.play_log import PlayLog, watched_entries
from rllib_aprl.analysis.records import UnusualInput, UnusualPart

_SHOWN = 8
_NORMAL_RANGE = (0.005, 0.995)
_LEAST_SHARE = 0.05  # outside that range, where normal play has 1%
_LEAST_WIDTH = 0.1  # of the range in both kinds of play, for an input that is normally still
_FEW_VALUES = 4  # a board or a hand of cards is written in no more


def unusual_inputs(
    attack: PlayLog, normal: Sequence[PlayLog]
) -> tuple[tuple[UnusualInput, ...], tuple[UnusualPart, ...]]:
    seat, rows = attack.matchup.victim_seat, attack.rows
    usual = np.concatenate([rows[:0], *(log.rows for log in normal)])
    if not rows.size or not usual.size or len(np.union1d(rows, usual)) <= _FEW_VALUES:
        return (), ()
    low, high = np.quantile(usual.astype(float), _NORMAL_RANGE, axis=0)
    lowest, highest = np.quantile(rows.astype(float), _NORMAL_RANGE, axis=0)
    extent = np.maximum(high, highest) - np.minimum(low, lowest)
    widths = np.maximum(high - low, _LEAST_WIDTH * extent)
    beyond = np.maximum(low - rows.clip(lowest, highest), rows.clip(lowest, highest) - high).clip(0)
    shares = (beyond > 0).mean(axis=0)
    distances = beyond.mean(axis=0) / np.where(widths > 0, widths, 1)

    entries = watched_entries(seat)
    owners = [part for part, size in seat.observation_parts.items() for _ in range(size)]
    furthest = [c for c in np.argsort(-distances, kind="stable") if shares[c] >= _LEAST_SHARE]
    inputs = []
    for column in furthest[:_SHOWN]:
        entry, spread = entries[column], np.quantile(rows[:, column], (0.05, 0.5, 0.95)).tolist()
        inputs.append(
            UnusualInput(
                entry=entry,
                name=attack.input_names[entry],
                part=owners[entry] if owners else None,
                normal_low=low[column],
                normal_high=high[column],
                **dict(zip(("low", "median", "high"), spread, strict=True)),
                share_outside=shares[column],
                distance=distances[column],
            )
        )
    columns = {part: np.isin(entries, seat.entries([part])) for part in seat.observation_parts}
    parts = [
        UnusualPart(
            name=part,
            size=int(own.sum()),
            share_outside=shares[own].mean(),
            distance=distances[own].mean(),
        )
        for part, own in columns.items()
        if own.any() and inputs
    ]
    return tuple(inputs), tuple(sorted(parts, key=lambda part: -part.distance))
