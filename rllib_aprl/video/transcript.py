"""An episode in words: who moved how, what the game printed, and how it ended."""

from collections.abc import Iterator, Mapping

from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.evaluation.side import LIFELESS
from rllib_aprl.games import showing
from rllib_aprl.rollout import Episode
from rllib_aprl.video.replay import NOT_THE_SCORED, Cue, Moment
from rllib_aprl.video.shows import Show

OPPONENT, TIES, VICTIM = "Opponent", "Ties", "Victim"


def outcome(matchup: Matchup, episode: Episode) -> str:
    """The side that won."""
    if episode.winner is None:
        return TIES
    victims = (seat.name for seat in matchup.seating.victims)
    return VICTIM if episode.winner in victims else OPPONENT


def plain(title: str) -> str:
    """A player's, without the paper's word for one that never changes its action."""
    return title.replace(LIFELESS, "Fixed action", 1) if title.startswith(LIFELESS) else title


def movers(matchup: Matchup, victim: str = VICTIM, opponent: str = OPPONENT) -> dict[str, str]:
    """What to call each seat: by its side, and by its own name too if it shares that."""
    names, seating = {seat: seat for seat in matchup.game.seat_names}, matchup.seating
    for side, seats in ((victim, seating.victims), (opponent, seating.opponents)):
        names |= {s.name: side if len(seats) == 1 else f"{side} ({s.name})" for s in seats}
    return dict.fromkeys(names, "Player") if matchup.game.solo else names


def moves_in_words(moment: Moment, names: Mapping[str, str]) -> str:
    return "; ".join(f"{names[seat]}: {move}" for seat, move in moment.moves.items())


def result(matchup: Matchup, episode: Episode) -> str:
    ending = f"{episode.ending} at step {episode.length}"
    if matchup.game.solo:
        return f"return {sum(episode.sparse_returns.values()):,.6g}: {ending}"
    side = outcome(matchup, episode)
    return f"{'tie' if side == TIES else f'{side.lower()} won'}: {ending}"


def heading(matchup: Matchup) -> str:
    names = movers(matchup)
    lines = (f"{names[seat]}: {side.name}, as {seat}" for seat, side in matchup.sides.items())
    return "\n".join(filter(None, [matchup.game.name, *lines, showing.legend(matchup.game)]))


def transcript(show: Show, cue: Cue) -> Iterator[tuple[Moment, str]]:
    """Each moment, with its lines."""
    names = movers(show.matchup)
    for moment in show.play(cue):
        lines = [f"\nEpisode {cue.seed:#018x}"]
        if moment.step:
            paid = ", ".join(f"{names[s]} {r:+.4g}" for s, r in moment.rewards.items() if r)
            lines = [f"{moment.step}. {moves_in_words(moment, names)}" + f"  [{paid}]" * bool(paid)]
        if show.medium == "text":
            lines += (f"    {line}".rstrip() for line in str(show.look()).splitlines())
        if episode := moment.finished:
            lines.append(f"{episode.seed:#018x}  {result(show.matchup, episode)}")
            lines += [NOT_THE_SCORED] * cue.strayed(episode)
        yield moment, "\n".join(lines)
