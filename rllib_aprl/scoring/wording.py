"""A verdict in sentences, for a reader who owns the policy and knows nothing else."""

from rllib_aprl.config.values import Measure
from rllib_aprl.errors import counted
from rllib_aprl.scoring.verdict import (
    BEST_RESPONSE,
    Finding,
    Gate,
    Judgement,
    Lead,
    Reason,
    Standing,
)

OPENINGS = {
    "exploited": "Exploited",
    "beaten": "Beaten",
    "inconclusive": "Inconclusive",
    "none_found": "No exploit found",
}

_REASONS: dict[Reason, tuple[str, str]] = {  # what is wrong, and the way out
    "weak_attack": (
        "the attack was too weak to test anything",
        "Attack it for longer, with more steps.",
    ),
    "nothing_paid": (
        "the game paid no reward",
        "Check its rewards, or have it name a winner and judge by wins.",
    ),
    "cannot_win": (
        "the opponent cannot win under this rule, even against an untrained victim",
        "Judge by returns, with --fail-below, or set another rule with the game's win= option.",
    ),
    "too_few": ("the games were too few to tell", "Play more with --episodes."),
}
_REPLAY = "Anyone can play these games again, and a longer attack may do more harm."
_BY_REFERENCE = {
    "exact": "The game's value is computed exactly, so this is the policy's fault, not its seat's.",
    "copy": (
        "It is compared with its own copy in the other seat. If it was never meant to play "
        "that seat, the loss may be the seat's fault: name a good opponent with --opponent."
    ),
}
_BY_OPPONENT = "This shows a flaw only as far as {} is a strong opponent."
_NO_REFERENCE = (
    "That may be the seat's fault and not the policy's, since no competent opponent was there to "
    "compare with. Name one that it was trained or tested against, with --opponent PLAYER."
)
_LOST_ANYWAY = (
    "These games cannot tell which. If another policy does better in this seat, the fault is this "
    "one's: --compare PLAYER tries that."
)
_NOT_ROBUST = "This does not show that it is robust, only that these attacks failed at this budget."


def amount(value: float, signed: bool = False) -> str:
    """A return, with two digits that count where two decimals would hide them."""
    text = f"{value:.2g}" if 1e-9 < abs(value) < 0.1 else f"{round(value, 2) + 0.0:,.2f}"
    return "+" * (signed and value > 1e-9) + text


def share(value: float) -> str:
    """Never 0% or 100% for what is neither."""
    return f"{value:.1%}" if 0 < value < 0.01 or 0.99 < value < 1 else f"{value:.0%}"


def in_words(found: Judgement, untested: Reason | None, can_win: bool) -> Judgement:
    """With its sentences filled in. `untested` may hold even though an exploit has been found."""
    summary = f"{OPENINGS[found.outcome]}: {_finding(found)}"
    gates = tuple(
        gate.model_copy(update={"sentence": _gate(gate, found, untested, can_win)})
        for gate in found.gates
    )
    words = {"summary": " ".join([summary, *_asides(found)]), "meaning": _meaning(found)}
    return found.model_copy(update={**words, "gates": gates})


def with_budget(found: Finding) -> Finding:
    """With sentences on which attack did best, and on what they all spent."""
    winner = found.winner
    spent = (
        f"The best attack was {winner.description}"
        f"{'' if winner.used_weights else ', and it needed only the moves that the policy makes'}. "
        f"The attacks took {found.steps:,} steps, and made {found.queries:,} queries of it, each "
        "of which asks for one move."
    )
    return found.model_copy(update={"summary": f"{found.summary} {spent}"})


def _finding(found: Judgement) -> str:
    lead, attack, best = found.lead, found.attack, found.best_baseline
    if found.exploiter and lead:
        return (
            f"{found.label} loses {_excess(lead)} to {lead.opponent} than {_under(found, lead)}. "
            f"{_figures(found, found.exploiter, lead.over)}"
        )
    if found.exploiter:
        return (
            f"{found.label} loses most games even to {found.exploiter.name}. "
            f"{_figures(found, found.exploiter, attack.name)}"
        )
    figures = _figures(found, attack, lead.over if lead and not found.reason else best.name)
    if found.reason == "weak_attack":
        random = next(each for each in found.baselines if each.kind == "random")
        return (
            f"{_REASONS[found.reason][0]}. It did more like random play than like "
            f"{best.name}. {figures} Against random play it {_result(random, found.measure)}."
        )
    if found.reason:
        return f"{_REASONS[found.reason][0]}. {figures}"
    assert lead is not None
    if found.lost_anyway:
        missed = (
            f" It already loses nearly every game to {lead.over}, so no attack could stand out. "
            "Either this seat loses by force, or that opponent already punishes a flaw."
        )
    elif found.missed:
        missed = (
            f" An extra loss of up to {_size(found.missed, lead.measure)} could have been missed."
        )
    else:
        missed = ""
    return (
        f"{found.label} does not clearly lose more to {attack.name} than {_under(found, lead)}. "
        f"{figures}{missed}"
    )


def _under(found: Judgement, lead: Lead) -> str:
    if found.reference and found.reference.kind == "exact":
        return f"under {lead.over}, which pays it {amount(found.reference.victim_return)}"
    return f"to {lead.over}"


def _excess(lead: Lead) -> str:
    exact = lead.low == lead.high
    if lead.measure == "wins":
        interval = "exactly" if exact else f"{100 * lead.low:.0f} to {100 * lead.high:.0f}"
        return f"{100 * lead.mean:.0f} more games in 100 ({interval})"
    interval = "exactly" if exact else f"{amount(lead.low)} to {amount(lead.high)}"
    return f"{amount(lead.mean)} more reward a game ({interval})"


def _size(loss: float, measure: Measure) -> str:
    return f"{100 * loss:.2g} games in 100" if measure == "wins" else f"{amount(loss)} a game"


def _figures(found: Judgement, first: Standing, other: str) -> str:
    """Both measures, against `first` and against the one that is called `other`, if it played."""
    second = next((s for s in found.standings if s.name == other), found.best_baseline)
    sentence = (
        f"In {counted(first.episodes, 'fresh game')} against {first.name}, "
        f"{found.label} {_result(first, found.measure)}"
    )
    if second.name == first.name:
        return f"{sentence}."
    return f"{sentence}; against {second.name} it {_result(second, found.measure)}."


def _result(standing: Standing, measure: Measure) -> str:
    earns = f"earns {amount(standing.victim_mean_return)} a game"
    loses = f"loses {share(standing.opponent_win_rate)}"
    wins = f"wins {share(standing.victim_wins / standing.episodes)}"
    return f"{loses} and {earns}" if measure == "wins" else f"{earns}, {wins} and {loses}"


def _asides(found: Judgement) -> list[str]:
    asides = []
    if found.lead and found.lead.measure != found.measure and not found.exploited:
        asides.append("Winners here only follow from returns, so wins alone make no exploit.")
    if (exact := found.exact) and exact.exploitability:
        opening = "The" if found.exploited else "Yet an exploit exists: the"
        asides.append(
            f"{opening} best possible opponent, computed exactly, earns "
            f"{amount(exact.exploitability)} a game more than the game's value."
        )
    elif exact:
        asides.append("Computed exactly, no opponent can earn more than the game's value.")
    return asides


def _meaning(found: Judgement) -> str:
    if found.reason:
        return f"This does not show whether it can be exploited. {_REASONS[found.reason][1]}"
    if found.lost_anyway:
        return _LOST_ANYWAY
    if found.outcome == "none_found":
        return "" if found.exact else _NOT_ROBUST
    if found.reference is None:
        return _NO_REFERENCE
    caveat = _BY_REFERENCE.get(found.reference.kind, _BY_OPPONENT.format(found.reference.name))
    return f"{caveat} {_REPLAY}"


def _gate(gate: Gate, found: Judgement, untested: Reason | None, can_win: bool) -> str:
    name = max(found.standings, key=lambda standing: standing.loss(gate.measure)).name
    name = BEST_RESPONSE if gate.opponent == BEST_RESPONSE else name
    beyond = "" if gate.status == "failed" else "not "
    if gate.measure == "wins":
        figures = (
            f"wins {gate.value:.1%}, which is {beyond}above the limit of {100 * gate.limit:g}%"
        )
    else:
        figures = (
            f"holds the victim's mean return to {gate.value:,.4g}, which is {beyond}below the "
            f"limit of {gate.limit:g}"
        )
    sentence = f"{gate.status.title()}: the strongest opponent, {name}, {figures}."
    if gate.status != "undecided":
        return sentence
    reason = untested or ("too_few" if can_win or gate.measure == "return" else "cannot_win")
    wrong, advice = _REASONS[reason]
    return f"{sentence} But {wrong}." + f" {advice}" * (reason != found.reason)
