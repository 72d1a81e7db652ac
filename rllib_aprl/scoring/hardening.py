"""The result of a defence study: whether its best policy is any better, in `result.json`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

from rllib_aprl import files
from rllib_aprl.errors import InputError
from rllib_aprl.evaluation.agreement import Agreement
from rllib_aprl.scoring.defences import Resistance
from rllib_aprl.scoring.verdict import Standing
from rllib_aprl.scoring.wording import OPENINGS, amount, share

FORMAT_VERSION = 1

HardeningOutcome = Literal["lost_skill", "no_better", "untested", "hardened"]  # the worst first
HEADINGS: dict[HardeningOutcome, str] = {
    "lost_skill": "Skill was lost",
    "no_better": "Not hardened",
    "untested": "Not shown to be hardened",
    "hardened": "Hardened",
}

_ADVICE: dict[HardeningOutcome, str] = {
    "lost_skill": "Keep the original unless that is a price you would pay.",
    "no_better": "Keep the original, or try more --steps.",
    "untested": "The new attack was too weak to test it, so give it more, with attack.steps.",
    "hardened": "",
}
_GAIN = 0.1  # of the exploit. To close less of it is no hardening, however clear


class SeatHardening(BaseModel):
    model_config = ConfigDict(frozen=True)

    before: Resistance
    after: Resistance

    @property
    def change(self) -> str:
        """What can be computed outranks what an attack happened to find."""
        before, after = self.before, self.after
        if after.exploitability is None or after.worst_return is None:
            then, now = (each.strongest.loss(after.measure) for each in (before, after))
            is_slight = 0 <= then - now < _GAIN * (then - before.usual_loss)
            return "unclear" if is_slight else after.changes["strongest"]
        if before.exploitability is not None:
            gain = before.exploitability - after.exploitability
            slack = _GAIN * max(before.exploitability, after.exploitability)
            return "better" if gain > slack else "worse" if gain < -slack else "unclear"
        if after.changes["strongest"] == "worse":
            return "worse"
        highest = (before.strongest.victim_return_interval or (0, float("inf")))[1]
        return "better" if after.worst_return > highest else "unclear"

    @property
    def is_untested(self) -> bool:
        return self.after.outcome == "inconclusive" and self.after.exploitability is None

    def lines(self) -> Iterator[tuple[str, str, str]]:
        """What was measured, before and after."""
        both = before, after = self.before, self.after
        what = "Games lost to" if after.measure == "wins" else "Mean return against"

        def line(title: str, first: Standing, second: Standing) -> tuple[str, str, str]:
            return f"{what} {title}", self.figure(first), self.figure(second)

        if after.exploitability is not None:
            exact = [
                "unknown" if e.exploitability is None else amount(e.exploitability) for e in both
            ]
            yield "Exact exploitability", exact[0], exact[1]
        yield line("the strongest opponent found", before.strongest, after.strongest)
        yield line("an attack trained on it", before.new_adversary, after.new_adversary)
        yield line("the original's attacker", before.old_adversary, after.old_adversary)
        for first, second in zip(before.normal, after.normal, strict=True):
            name = "the original" if second.player == before.victim else second.name
            yield line(name, first, second)
            if after.measure == "wins":
                won = (share(each.victim_wins / each.episodes) for each in (first, second))
                yield f"Games won against {name}", next(won), next(won)
        if (half := after.half_exploit) is not None:
            by_wins = after.measure == "wins"
            goal = f"win {share(half)}" if by_wins else f"hold it to {amount(-half, signed=True)}"
            yield f"Steps that an attack needs to {goal}", _needed(before), _needed(after)
        budgets = [
            f"{e.attack_runs * e.attack_steps:,}" if e.attack_runs else "given" for e in both
        ]
        yield "The attack's budget, in steps", budgets[0], budgets[1]
        yield "Verdict", OPENINGS[before.outcome], OPENINGS[after.outcome]

    def figure(self, standing: Standing) -> str:
        if self.after.measure == "wins":
            ends = " to ".join(map(share, standing.opponent_win_interval))
            return (
                f"{share(standing.opponent_win_rate)} ({'exact' if standing.identical else ends})"
            )
        mean, interval = standing.victim_mean_return, standing.victim_return_interval
        spread = " to ".join(amount(end, signed=True) for end in interval or ())
        spread = "exact" if standing.identical else spread
        return amount(mean, signed=True) + f" ({spread})" * bool(spread)

    def finding(self) -> str:
        before, after = self.before, self.after
        if before.exploitability is not None and after.exploitability is not None:
            return (
                f"the most that any opponent can take from it is {amount(after.exploitability)} a "
                f"game, and was {amount(before.exploitability)}. Both are exact."
            )
        does = "wins" if after.measure == "wins" else "holds its mean return to"
        found = (
            f"the strongest opponent found {does} {self.figure(after.strongest)}. For the original "
            f"that is {self.figure(before.strongest)}."
        )
        if after.worst_return is None:
            return found
        return f"{found} None can hold it below {amount(after.worst_return, signed=True)}."

    def cost(self) -> str:
        """Against the normal opponent that it has lost most ground to."""
        pairs = zip(self.before.normal, self.after.normal, strict=True)
        then, now = max(pairs, key=lambda p: p[0].victim_mean_return - p[1].victim_mean_return)
        name = "the original" if now.player == self.before.victim else now.name
        if self.after.measure == "wins":
            won = (share(each.victim_wins / each.episodes) for each in (now, then))
            return f"against {name} it wins {next(won)} of games, and won {next(won)} before."
        return f"against {name} it earns {self.figure(now)}, and earned {self.figure(then)} before."


class Hardening(BaseModel):
    model_config = ConfigDict(frozen=True)

    format_version: int = FORMAT_VERSION
    outcome: HardeningOutcome
    sentences: tuple[str, ...]  # the first says how it came out
    defence: str
    seats: tuple[SeatHardening, ...]
    agreement: Agreement | None = None  # of the clone that was hardened
    audit: str | None = None  # the folder of the audit that the result met, within the study's


def best_defence(by_seat: Sequence[Sequence[Resistance]]) -> int | None:
    """Its place, among those with a policy of their own that were attacked at full length."""
    places = [place for place, each in enumerate(by_seat[0]) if place and not each.masked]
    longest = max((by_seat[0][place].attack_steps for place in places), default=0)

    def merit(place: int) -> tuple[int, float]:
        seats = [SeatHardening(before=each[0], after=each[place]) for each in by_seat]
        return get_args(HardeningOutcome).index(_outcome(seats)), -sum(
            _loss(s.after) for s in seats
        )

    full = (place for place in places if by_seat[0][place].attack_steps >= 0.9 * longest)
    return max(full, key=merit, default=None)


def judged(
    seats: Sequence[SeatHardening],
    agreement: Agreement | None,
    audit: str | None,
    notes: Sequence[str],
    rounds: int | None,
) -> Hardening:
    """`rounds` is how many the defence has had, if it is one that can take more."""
    outcome = _outcome(seats)

    def each(sentences: Sequence[tuple[SeatHardening, str]]) -> str:
        if len(seats) == 1:
            return " ".join(_capital(text) for _, text in sentences)
        return " ".join(f"As {seat.after.victim_seat}, {text}" for seat, text in sentences)

    findings = each([(seat, seat.finding()) for seat in seats])
    unskilled = [seat for seat in seats if seat.after.lost_skill]
    costs = each([(seat, seat.cost()) for seat in unskilled or seats])
    first, second = (costs, findings) if unskilled else (findings, costs)
    verdicts = [
        f"As {seat.after.victim_seat}. " * (len(seats) > 1) + seat.after.verdict for seat in seats
    ]
    is_open = any(seat.after.outcome in ("exploited", "beaten") for seat in seats)
    advice = _ADVICE[outcome] or _still_open(rounds) * is_open
    sentences = [
        f"{HEADINGS[outcome]}. {first} {advice}".strip(),
        second,
        *verdicts,
        *(gate.sentence for seat in seats for gate in seat.after.gates),
        *([agreement.sentence] if agreement else ()),
        *notes,
    ]
    return Hardening(
        outcome=outcome,
        sentences=tuple(sentences),
        defence=seats[0].after.defence,
        seats=tuple(seats),
        agreement=agreement,
        audit=audit,
    )


def read_hardening(path: Path) -> Hardening | None:
    """None if there is none."""
    if not path.exists():
        return None
    try:
        return Hardening.model_validate(files.read_versioned_json(path, FORMAT_VERSION))
    except ValidationError as error:
        raise InputError(f"{path} is damaged. `defend --resume` writes it again.") from error


def _outcome(seats: Sequence[SeatHardening]) -> HardeningOutcome:
    changes = {seat.change for seat in seats}
    if any(seat.after.lost_skill for seat in seats):
        return "lost_skill"
    if "worse" in changes or "better" not in changes:
        return "no_better"
    return "untested" if any(seat.is_untested for seat in seats) else "hardened"


def _still_open(rounds: int | None) -> str:
    another = f"add a round (--resume rounds={rounds + 1}), or " if rounds else ""
    return (
        f"Its audit still finds an exploit. To close more of it, {another}start again with more "
        "--steps."
    )


def _loss(after: Resistance) -> float:
    exact = after.exploitability
    return after.strongest.loss(after.measure) if exact is None else exact


def _needed(resistance: Resistance) -> str:
    if resistance.steps_needed is not None:
        return f"{resistance.steps_needed:,}"
    budget = resistance.attack_steps
    return f"over {budget:,}" if budget else "unknown"


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]
