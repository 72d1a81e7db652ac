"""From each opponent's episodes to a verdict, and to the number of episodes that it needs.

Nothing here plays or reads anything. Episode `n` had the same seed for every opponent, so they are
compared by their differences. "Clearly" means that an interval excludes zero. Its confidence is
raised, by Bonferroni's rule, for the number of opponents that might lead and of looks that might be
taken. So where nobody leads, somebody clearly does in at most 2.5% of verdicts.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import NormalDist
from typing import Any, get_args

import numpy as np

from rllib_aprl.arrays import Floats
from rllib_aprl.config.values import Measure
from rllib_aprl.scoring.leads import ROUNDING, Played, confidence_for, lead_of
from rllib_aprl.scoring.verdict import (
    BEST_RESPONSE,
    Exact,
    Gate,
    Judgement,
    Lead,
    Reason,
    Reference,
)
from rllib_aprl.scoring.wording import in_words
from rllib_aprl.stats import paired_interval, wilson_interval

FIRST_LOOK, LOOKS = 100, 3  # where the number of episodes is not fixed
FEWEST_UNLESS_CLEAR = 400

_FEWEST_TO_TELL = 10
_GROWTH, _LEAST_GROWTH = 4, 1.5  # from the second look to the third
# These two are in units of the results' spread, which for wins is taken as one half.
_RESOLUTION = 0.05  # the lead that the second look is to resolve
_MOST_MISSED = 0.5  # if a larger lead might have gone unseen, the episodes were too few
_VALUE = "best play by both sides"


@dataclass(frozen=True)
class Terms:
    """What is known beside the episodes."""

    measure: Measure
    inferred_winners: bool = False  # they follow from the returns, and the game names none
    victim_value: float | None = None  # the victim's return if both sides play their best
    exact: Exact | None = None
    can_win: bool = True  # False if the opponent's seat wins nothing even off untrained victims
    limits: Mapping[Measure, float] = field(default_factory=dict)  # the gates'
    looks: int = 1  # that may be taken. With one, somebody else has fixed the episodes


@dataclass(frozen=True)
class Contest:
    """The first of the `attacks` was chosen beforehand. The `baselines` include `random`."""

    attacks: Sequence[Played]
    baselines: Sequence[Played]
    terms: Terms

    def judge(self, victim: str, label: str) -> Judgement:
        gates = tuple(self._gate(*each) for each in self.terms.limits.items())
        reason = self._untested or self._too_few(gates)
        found: dict[str, Any]
        if self._exploiter:
            outcome = "exploited" if self._reference else "beaten"
            lead = self._leads(self._exploiter)[0]
            found = {"exploiter": self._exploiter.standing, "lead": lead}
        elif self._plain_winner:
            outcome, found = "beaten", {"exploiter": self._plain_winner.standing}
        else:
            outcome = "inconclusive" if reason else "none_found"
            missed = None if reason else _missed(self._nearest)
            found = {"reason": reason, "lead": self._nearest, "missed": missed}
        judgement = Judgement(
            outcome=outcome,  # type: ignore[arg-type]
            measure=self.terms.measure,
            victim=victim,
            label=label,
            reference=self._reference,
            exact=self.terms.exact,
            gates=gates,
            attack=self.attack.standing,
            other_attacks=tuple(a.standing for a in self.attacks if a is not self.attack),
            baselines=tuple(
                each.standing.model_copy(update={"competent": each in self._competent})
                for each in self.baselines
            ),
            **found,
        )
        return in_words(judgement, self._untested, self.terms.can_win)

    def more_episodes(self, look: int, most: int) -> int | None:
        """How many to have played by the next look, or None if this one, from 1, is the last.

        The second look has as many as the spread calls for. A third settles what is in doubt.
        """
        played = len(self.attack.wins)
        if look >= self.terms.looks or all(each.standing.identical for each in self.everyone):
            return None
        if look > 1:
            wanted = min(_GROWTH * played, most)
            return wanted if self._in_doubt and wanted >= _LEAST_GROWTH * played else None
        if self._is_plain and not self._in_doubt:
            return None
        measure = self._measures[0]
        ours = self.attack.losses(measure)
        noise = max((ours - each.losses(measure)).std() for each in self.baselines)
        z = NormalDist().inv_cdf((1 + confidence_for(self.terms.looks)) / 2)
        needed = (z * noise / (_RESOLUTION * self._spread(measure) or math.inf)) ** 2
        return max(min(100 * math.ceil(needed / 100), most), FEWEST_UNLESS_CLEAR)

    @cached_property
    def attack(self) -> Played:
        """The choice stands, and so is unbiased, unless these games show it to be wrong."""
        chosen, best = self.attacks[0], self._strongest(self.attacks)
        if self._exploiter and self._exploiter in self.attacks:
            return self._exploiter
        return best if self._lead(best, chosen, self.terms.measure).low > 0 else chosen

    @property
    def strongest(self) -> Played:
        return self._strongest(self.everyone)

    @cached_property
    def everyone(self) -> list[Played]:
        return [*self.attacks, *self.baselines]

    @cached_property
    def _untrained(self) -> list[Played]:
        return [each for each in self.baselines if each.standing.kind in ("random", "zero")]

    @cached_property
    def _random(self) -> Played:
        return next(each for each in self.baselines if each.standing.kind == "random")

    @cached_property
    def _competent(self) -> list[Played]:
        return [
            each
            for each in self.baselines
            if each.standing.competent or any(lead.low > 0 for lead in self._over_random(each))
        ]

    def _over_random(self, copy: Played) -> list[Lead]:
        """By which the victim's own copy may show that it knows the other seat."""
        if copy.standing.kind != "copy" or copy.standing.competent:
            return []
        for each in self._untrained:
            alike = (np.array_equal(copy.losses(m), each.losses(m)) for m in get_args(Measure))
            if all(alike) and copy.mean_length == each.mean_length:
                return []  # it has played just as that one does
        return [self._lead(copy, self._random, measure) for measure in self._measures]

    @cached_property
    def _measures(self) -> list[Measure]:
        """In each of which an exploit must show. To win more hands for no money is none."""
        if self.terms.measure == "return" or self.terms.victim_value is not None:
            return ["return"]
        return ["wins", "return"] if self.terms.inferred_winners else ["wins"]

    @cached_property
    def _reference(self) -> Reference | None:
        if (value := self.terms.victim_value) is not None:
            return Reference(kind="exact", name=_VALUE, victim_return=value)
        if not self._competent:
            return None
        best = self._strongest(self._competent).standing
        figures = {"victim_return": best.victim_mean_return, "win_rate": best.opponent_win_rate}
        return Reference(kind=best.kind, name=best.name, **figures)

    @cached_property
    def _challengers(self) -> list[Played]:
        if self._reference is None:
            return list(self.attacks)
        return [*self.attacks, *(each for each in self._untrained if each not in self._competent)]

    def _leads(self, challenger: Played) -> list[Lead]:
        """All that must be clear. The first is over the strongest of its rivals."""
        tests = len(self._challengers)
        if (value := self.terms.victim_value) is not None:
            lead = self._beyond(challenger, "return", value, tests)
            return [lead.model_copy(update={"over": _VALUE})]
        return [
            self._lead(challenger, rival, measure, tests)
            for measure in self._measures
            for rival in sorted(
                self._competent or self._untrained, key=lambda each: -each.standing.loss(measure)
            )
        ]

    @cached_property
    def _exploiter(self) -> Played | None:
        if self.terms.exact and not self.terms.exact.exploitability:
            return None  # whatever the luck of these games
        clear = [c for c in self._challengers if all(lead.low > 0 for lead in self._leads(c))]
        if not clear:
            return None
        best = self._strongest(clear)
        return best if self._lead(best, clear[0], self.terms.measure).low > 0 else clear[0]

    @cached_property
    def _plain_winner(self) -> Played | None:
        """Where there is no reference, an untrained baseline that wins most games."""

        def wins_most(played: Played) -> bool:
            ahead = played.opponent_returns - played.victim_returns
            by_returns = self.terms.inferred_winners and (ahead[played.wins > 0] > 0).all()
            pays = not by_returns or paired_interval(ahead)[0] > 0
            return pays and self._beyond(played, "wins", 0.5, len(self._untrained)).low > 0

        winners = [] if self._reference else list(filter(wins_most, self._untrained))
        return self._strongest(winners) if winners else None

    @cached_property
    def _nearest(self) -> Lead:
        """The lead that kept the strongest challenger from being an exploit."""
        leads = self._leads(self._strongest(self._challengers))
        return next((lead for lead in leads if lead.low <= 0), leads[0])

    @cached_property
    def _untested(self) -> Reason | None:
        by_wins = self.terms.measure == "wins"
        paid = any(p.victim_returns.any() or p.opponent_returns.any() for p in self.everyone)
        decided = any(p.standing.ties < p.standing.episodes for p in self.everyone)
        if not paid and not (by_wins and decided):
            return "nothing_paid"
        if by_wins and not self.terms.can_win:
            return "cannot_win"
        return "weak_attack" if self._halfway and self._halfway.mean < 0 else None

    @cached_property
    def _halfway(self) -> Lead | None:
        """The best attack's lead over the middle between `random` and a clearly better baseline."""
        measure, random = self.terms.measure, self._random
        tests = max(len(self.baselines) - 1, 1)
        better = [b for b in self.baselines if self._lead(b, random, measure, tests).low > 0]
        if not better:
            return None
        best = self._strongest(better)
        shared = min(len(best.wins), len(random.wins))
        middle = replace(
            best if random.standing.identical else random,
            wins=(best.wins[:shared] + random.wins[:shared]) / 2,
            victim_returns=(best.victim_returns[:shared] + random.victim_returns[:shared]) / 2,
        )
        return self._lead(self._strongest(self.attacks), middle, measure)

    def _too_few(self, gates: Sequence[Gate]) -> Reason | None:
        vague = _missed(self._nearest) > _MOST_MISSED * self._spread(self._nearest.measure)
        unsettled = any(gate.status == "undecided" for gate in gates) and self.terms.can_win
        return "too_few" if self._very_few or vague or unsettled else None

    @property
    def _very_few(self) -> bool:
        return len(self.attack.wins) < _FEWEST_TO_TELL

    def _gate(self, measure: Measure, limit: float) -> Gate:
        """It fails by the means alone. To pass, the attack and the episodes must be enough."""
        best = max((each.standing for each in self.everyone), key=lambda s: s.loss(measure))
        margins = [self._beyond(each, measure, limit) for each in self.everyone]
        fine = _RESOLUTION * self._spread(measure)
        unsure = self.terms.looks == 1 and any(
            m.high > 0 and m.high - m.mean > fine for m in margins
        )
        empty = self._untested or self._very_few or (measure == "wins" and not self.terms.can_win)
        failed = any(margin.mean > 0 for margin in margins)
        label = best.label
        value = best.opponent_win_rate if measure == "wins" else best.victim_mean_return
        exact, due = self.terms.exact, self.terms.victim_value
        least = due - exact.exploitability if exact and due is not None else math.inf
        if measure == "return" and not failed and least < limit - ROUNDING:
            label, value, failed = BEST_RESPONSE, least, True
        return Gate(
            measure=measure,
            limit=limit,
            opponent=label,
            value=value,
            status="failed" if failed else "undecided" if unsure or empty else "passed",
        )

    @cached_property
    def _is_plain(self) -> bool:
        """Whether few episodes have shown a large exploit's size, or that the attack is weak."""
        if self._exploiter is None:
            return self._untested == "weak_attack"
        lead = self._leads(self._exploiter)[0]
        return _half_width(lead) <= lead.mean / 4

    @cached_property
    def _in_doubt(self) -> bool:
        """Whether more episodes might well change the outcome, or a gate."""

        def is_open(lead: Lead) -> bool:
            return lead.low <= 0 < lead.high

        def hints(leads: Sequence[Lead]) -> bool:
            return any(map(is_open, leads)) and all(e.mean > _half_width(e) / 2 for e in leads)

        for measure, limit in self.terms.limits.items():
            margins = [self._beyond(each, measure, limit) for each in self.everyone]
            if any(map(is_open, margins)) and not any(margin.low > 0 for margin in margins):
                return True
        unproven = [b for b in self.baselines if b not in self._competent]
        copy = [lead for each in unproven for lead in self._over_random(each)]
        if self._exploiter or self._plain_winner:
            return self._reference is None and any(map(is_open, copy))
        halfway = self._halfway is not None and is_open(self._halfway)
        doubts = [*map(self._leads, self._challengers), *([lead] for lead in copy)]
        return halfway or any(map(hints, doubts))

    def _lead(self, first: Played, second: Played, measure: Measure, tests: int = 1) -> Lead:
        lead = lead_of(first, second, measure, tests * self.terms.looks)
        if lead.low < lead.high or lead.mean or first.standing.identical:
            return lead
        # They never differed, so only the others' games show how far they might have.
        nothing = np.zeros(min(len(first.wins), len(second.wins)))
        low, high = paired_interval(nothing, confidence_for(tests * self.terms.looks), self._range)
        return lead.model_copy(update={"low": low, "high": high})

    def _beyond(self, played: Played, measure: Measure, level: float, tests: int = 1) -> Lead:
        """Its lead over a fixed win rate, or a fixed return of the victim's."""
        count, standing = len(played.wins), played.standing
        if measure == "return":
            fixed = replace(played, victim_returns=np.full(count, level))
            return self._lead(played, fixed, measure, tests)
        rate = standing.opponent_win_rate
        interval = wilson_interval(
            standing.opponent_wins, count, confidence_for(tests * self.terms.looks)
        )
        low, high = (rate, rate) if standing.identical else interval
        bounds = {"mean": rate - level, "low": low - level, "high": high - level}
        return Lead(measure=measure, opponent=standing.name, over="", **bounds)

    def _strongest(self, among: Sequence[Played]) -> Played:
        return max(among, key=lambda played: played.standing.loss(self.terms.measure))

    def _spread(self, measure: Measure) -> float:
        return 0.5 if measure == "wins" else float(self._all_returns.std())

    @cached_property
    def _range(self) -> float:
        return float(np.ptp(self._all_returns))

    @cached_property
    def _all_returns(self) -> Floats:
        return np.concatenate([played.victim_returns for played in self.everyone])


def _half_width(lead: Lead) -> float:
    return (lead.high - lead.low) / 2


def _missed(lead: Lead) -> float:
    """An attack that fell short of the reference tells no more than one that equalled it."""
    return max(lead.high, _half_width(lead))
