"""Which episodes the victim lost, the lines that they follow, and each side's habits."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from statistics import fmean

import numpy as np

from rllib_aprl.analysis.play_log import LONGEST, Action, LoggedEpisode, PlayLog
from rllib_aprl.analysis.records import Example, Habit, Line

_SHOWN, _FILMED = 5, 3
_COVERED = 0.3  # of the losses
_LONGEST_OPENING, _SHORTEST_OPENING = 12, 2


def losing_return(attack: PlayLog, normal: Sequence[PlayLog]) -> float:
    """The return below which an episode is lost: 0 in a zero-sum game, or else the normal one.

    If that would leave no losses, it is the mean under attack.
    """
    own = [each.victim_return for each in attack.episodes]
    usual = [each.victim_return for log in normal for each in log.episodes]
    zero_sum = np.allclose(own, [-each.opponent_return for each in attack.episodes])
    bars = [0.0] * zero_sum + ([fmean(usual)] if usual else [])
    return next((bar for bar in bars if min(own) < bar), 0.0 if zero_sum else fmean(own))


def losing_lines(losses: Sequence[LoggedEpisode]) -> tuple[Line, ...]:
    """Whole games, unless they are too varied and their openings are not.

    A long game has none, since its opening says nothing of how it was lost.
    """
    short = [each for each in losses if each.plies and each.episode.length <= LONGEST]

    def commonest(steps: int) -> tuple[Line, ...]:
        groups = defaultdict[Hashable, list[LoggedEpisode]](list)
        for loss in short:
            groups[tuple((ply.move.seat, ply.action) for ply in loss.before(steps))].append(loss)
        recurring = (group for group in groups.values() if len(group) > 1 or len(losses) == 1)
        largest = sorted(recurring, key=len, reverse=True)[:_SHOWN]
        return tuple(_line(group, steps, len(losses)) for group in largest)

    depths = (LONGEST, *range(_LONGEST_OPENING, _SHORTEST_OPENING - 1, -1))
    enough = (each for each in map(commonest, depths) if sum(e.share for e in each) >= _COVERED)
    return next(enough, None) or commonest(LONGEST)


def _line(group: Sequence[LoggedEpisode], steps: int, losses: int) -> Line:
    example = _most_typical(group)[0]
    return Line(
        moves=tuple(ply.move for ply in example.before(steps)),
        whole=all(each.episode.length <= steps for each in group),
        count=len(group),
        share=len(group) / losses,
        victim_return=fmean(each.victim_return for each in group),
        example=example.example,
    )


def typical_losses(losses: Sequence[LoggedEpisode], lines: Sequence[Line]) -> tuple[Example, ...]:
    if lines:
        return tuple(line.example for line in lines[:_FILMED])
    return tuple(each.example for each in _most_typical(losses)[:_FILMED]) if losses else ()


def _most_typical(losses: Sequence[LoggedEpisode]) -> list[LoggedEpisode]:
    """By how common their ending is, and then how near the median in return and length."""
    endings = Counter(each.episode.ending for each in losses)
    figures = np.array([(each.victim_return, each.episode.length) for each in losses])
    offsets = np.abs(figures - np.median(figures, axis=0)) / (figures.std(axis=0) + 1e-9)
    order = np.lexsort((offsets.sum(axis=1), [-endings[each.episode.ending] for each in losses]))
    return [losses[place] for place in order]


def habits(attack: PlayLog, normal: Sequence[PlayLog]) -> Iterator[Habit]:
    matchup = attack.matchup
    for seat in (matchup.opponent_seat.name, matchup.victim_seat.name):
        own, usual = (
            attack.actions[seat],
            sum((log.actions[seat] for log in normal), Counter[Action]()),
        )
        for action, count in own.most_common(_SHOWN):
            yield Habit(
                by_victim=seat == matchup.victim_seat.name,
                name=attack.action_names[seat, action],
                share=count / own.total(),
                normal_share=usual[action] / usual.total() if usual else None,
            )
