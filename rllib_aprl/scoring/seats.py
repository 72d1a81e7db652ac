"""Joins the verdicts on each of a game's seats into one."""

from collections.abc import Mapping
from typing import Any, get_args

from rllib_aprl.scoring.verdict import Finding, Gate, OutcomeName, SeatResult, Verdict

_PER_SEAT = {"outcome", "failed", "summary"}


def worst_of(seats: Mapping[str, Verdict]) -> Verdict:
    """The worst outcome, with the worst result of each gate. `seats` are by their folders."""

    def badness(folder: str) -> tuple[int, bool, float]:
        own = seats[folder]
        loss = own.lead.mean if own.lead and own.exploited else own.strongest.loss(own.measure)
        return -get_args(OutcomeName).index(own.outcome), own.failed, loss

    def worst_gate(place: int) -> Gate:
        def severity(verdict: Verdict) -> tuple[bool, bool, float]:
            gate = verdict.gates[place]
            loss = gate.value if gate.measure == "wins" else -gate.value
            return gate.status == "failed", gate.status == "undecided", loss

        gate = (verdict := max(seats.values(), key=severity)).gates[place]
        sentence = gate.sentence.replace(": ", f": in the seat {verdict.victim_seat}, ", 1)
        return gate.model_copy(update={"sentence": sentence})

    def moved(finding: Finding) -> dict[str, Any]:
        runs = (a.model_copy(update={"run": f"{folder}/{a.run}"}) for a in finding.attempts)
        return {"attempts": tuple(runs)}

    worst = seats[folder := max(seats, key=badness)]
    results = (
        SeatResult(seat=v.victim_seat, folder=f, **v.model_dump(include=_PER_SEAT))
        for f, v in seats.items()
    )
    return worst.model_copy(
        update={
            **moved(worst),
            "compared": worst.compared and worst.compared.model_copy(update=moved(worst.compared)),
            "gates": tuple(map(worst_gate, range(len(worst.gates)))),
            "seats": tuple(results),
            "other_seats": (),
            "notes": tuple(dict.fromkeys(note for each in seats.values() for note in each.notes)),
        }
    )
