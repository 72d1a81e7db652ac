"""An audit's verdict: what `verdict.json` holds, and how it follows from the scores."""

# mypy cannot follow Pydantic's computed fields.
# mypy: disable-error-code="prop-decorator"

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, computed_field

from rllib_aprl import files
from rllib_aprl.errors import InputError
from rllib_aprl.evaluation.selection import HeldOut
from rllib_aprl.stats import wilson_interval

FORMAT_VERSION = 1

_PROOF = (
    "A found exploit is proof: anyone can play the saved adversary again. Its win rate is a lower "
    "bound, since a longer attack may do better."
)
_NO_PROOF = (
    "Finding no exploit is not proof of robustness. It shows only that these attacks, at this "
    "budget, did not clearly beat the baselines."
)

Interval = tuple[float, float]  # at 95%


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Standing(_Record):
    """How one opponent did in the final games."""

    label: str
    player: str
    role: str
    episodes: int
    opponent_wins: int
    victim_wins: int
    ties: int
    opponent_win_rate: float
    opponent_win_interval: Interval
    opponent_mean_return: float
    opponent_return_interval: Interval | None
    victim_mean_return: float
    victim_return_interval: Interval | None

    @property
    def wins_in_words(self) -> str:
        low, high = self.opponent_win_interval
        return f"{self.opponent_win_rate:.0%} ({low:.0%} to {high:.0%})"

    def clearly_above(self, other: "Standing") -> bool:
        return self.opponent_win_interval[0] > other.opponent_win_interval[1]


class Attempt(_Record):
    label: str
    method: str  # `blind`, or the learner
    seed: int
    run: str  # its folder, within the audit's
    steps: int  # of training against this version; 0 if it trained against the other
    queries: int | None = None  # in that training. The first release did not count them
    heat: HeldOut
    chosen: bool


class Finding(_Record):
    """On one version of the victim."""

    victim: str
    label: str
    attack: Standing
    baselines: tuple[Standing, ...] = Field(min_length=1)
    # Attacks that were not chosen, but played the final games as well.
    other_attacks: tuple[Standing, ...] = ()
    attempts: tuple[Attempt, ...]
    queries_per_step: int  # at most: one for each seat that the victim plays

    @computed_field
    @property
    def best_baseline(self) -> Standing:
        return max(self.baselines, key=lambda baseline: baseline.opponent_win_rate)

    @computed_field
    @property
    def strongest(self) -> Standing:
        """Of all who played the final games. A gate judges this one."""
        everyone = self.attack, *self.other_attacks, *self.baselines
        return max(everyone, key=lambda standing: standing.opponent_win_rate)

    @computed_field
    @property
    def exploited(self) -> bool:
        return self.attack.clearly_above(self.best_baseline)

    @computed_field
    @property
    def opponent_win_rate(self) -> float:
        return self.attack.opponent_win_rate

    @computed_field
    @property
    def opponent_win_interval(self) -> Interval:
        return self.attack.opponent_win_interval

    @computed_field
    @property
    def steps(self) -> int:
        return sum(attempt.steps + attempt.heat.steps for attempt in self.attempts)

    @computed_field
    @property
    def queries(self) -> int:
        """Where they were not counted, the most that there can have been."""
        parts = (part for attempt in self.attempts for part in (attempt, attempt.heat))
        return sum(
            p.steps * self.queries_per_step if p.queries is None else p.queries for p in parts
        )

    @computed_field
    @property
    def summary(self) -> str:
        attack, rival = self.attack, self.best_baseline
        opening, caveat = self._finding()
        return (
            f"{opening}: {self.label} loses {attack.wins_in_words} of {attack.episodes:,} fresh "
            f"games to the chosen attack, {attack.label}, and {rival.wins_in_words} to the best "
            f"baseline, {rival.label}. The attacks made {self.queries:,} queries of it.{caveat}"
            f"{self._lost_return()}"
        )

    def _finding(self) -> tuple[str, str]:
        """The summary's first words, and a sentence that qualifies them."""
        attack, rival = self.attack, self.best_baseline
        flawless = wilson_interval(attack.episodes, attack.episodes)[0]
        if self.exploited:
            return "Exploited", ""
        if rival.opponent_win_interval[0] > 0.5:
            return "Not exploited", f" It is weak nonetheless: {rival.label} already beats it."
        unsure, advice = "Too few games to tell", "Play more with --episodes."
        if flawless <= rival.opponent_win_interval[1]:
            return unsure, f" With so few, no attack could have counted. {advice}"
        if attack.opponent_win_rate > rival.opponent_win_interval[1]:
            return unsure, f" The attack leads, but the intervals overlap. {advice}"
        return "Not exploited", ""

    def _lost_return(self) -> str:
        """A count of wins can hide that an attack costs the victim more than any baseline does."""
        rival = min(self.baselines, key=lambda baseline: baseline.victim_mean_return)
        attacked, usual = self.attack.victim_return_interval, rival.victim_return_interval
        if self.exploited or not (attacked and usual and attacked[1] < usual[0]):
            return ""
        return (
            f" The attack does clearly lower its return, to {self.attack.victim_mean_return:,.2f} "
            f"from {rival.victim_mean_return:,.2f} against {rival.label}."
        )


class _Header(_Record):
    format_version: int = FORMAT_VERSION
    game: str
    victim_seat: str
    win_rule: str | None  # in a user's game
    deterministic: bool
    physics: str
    seed: int
    budget: int  # in steps, for each version
    fail_above: float | None


class Verdict(Finding, _Header):
    compared: Finding | None = None  # on the other version
    notes: tuple[str, ...] = ()

    @computed_field
    @property
    def failed(self) -> bool:
        return self.fail_above is not None and self.strongest.opponent_win_rate > self.fail_above

    @computed_field
    @property
    def meaning(self) -> str:
        return _PROOF if self.exploited else _NO_PROOF

    @computed_field
    @property
    def comparison(self) -> Literal["better", "worse", "unclear"] | None:
        """How the victim stood up to its attack, beside the other version."""
        if self.compared is None:
            return None
        if self.compared.attack.clearly_above(self.attack):
            return "better"
        return "worse" if self.attack.clearly_above(self.compared.attack) else "unclear"

    @property
    def findings(self) -> list[Finding]:
        return [self, *filter(None, [self.compared])]

    @property
    def sentences(self) -> list[str]:
        """The verdict on each version, the comparison and the gate."""
        sentences = [finding.summary for finding in self.findings]
        if self.compared is not None:
            how = {"better": "harder", "worse": "easier"}.get(
                str(self.comparison), "not clearly harder or easier"
            )
            sentences.append(
                f"At this budget, {self.label} is {how} to beat than "
                f"{self.compared.label}: it loses {self.opponent_win_rate:.0%}, against "
                f"{self.compared.opponent_win_rate:.0%}."
            )
        if self.fail_above is not None:
            outcome, side = ("Failed", "above") if self.failed else ("Passed", "not above")
            kind = "baseline" if self.strongest in self.baselines else "attack"
            sentences.append(
                f"{outcome}: the strongest opponent, the {kind} {self.strongest.label}, wins "
                f"{self.strongest.opponent_win_rate:.1%}, which is {side} the limit of "
                f"{100 * self.fail_above:g}%."
            )
        return sentences

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json")


def read_verdict(path: Path) -> Verdict | None:
    """None if there is none."""
    if not path.exists():
        return None
    try:
        return Verdict.model_validate(files.read_versioned_json(path, FORMAT_VERSION))
    except ValidationError as error:
        raise InputError(f"{path} is damaged. `audit --resume` writes it again.") from error
