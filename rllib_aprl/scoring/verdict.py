"""The records of a verdict: what `verdict.json` holds. `judging` fills them."""

# mypy cannot follow Pydantic's computed fields.
# mypy: disable-error-code="prop-decorator"

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, computed_field, field_validator

from rllib_aprl import files
from rllib_aprl.config.values import Measure
from rllib_aprl.errors import InputError
from rllib_aprl.evaluation.selection import HeldOut
from rllib_aprl.evaluation.survey import GameSurvey

FORMAT_VERSION = 1
FIXED_ACTION = "Fixed action"  # the label of the attack that sees nothing
BEST_RESPONSE = "the exact best response"  # stands for an opponent's label in a gate

Interval = tuple[float, float]  # at 95%
OutcomeName = Literal["exploited", "beaten", "inconclusive", "none_found"]  # the worst first
Reason = Literal["weak_attack", "nothing_paid", "cannot_win", "too_few"]
Kind = Literal["attack", "random", "zero", "copy", "named", "zoo", "bundled"]
Comparison = Literal["better", "worse", "unclear"]

_NEARLY_ALL = 0.95  # of the games
_NAMES = {
    "attack": "the trained attack ({})",
    "random": "random play",
    "zero": "always action 0",
    "copy": "its own copy",
    "named": "the opponent {}",
    "zoo": "the published opponent {}",
    "bundled": "the bundled player",
}
_METHODS = {
    "blind": "one fixed action, the best that a search found",
    "table": "a table of the moves that paid best in each position",
    "clone": "a network that learned to copy the policy's moves, and then to improve on them",
}
_OLD_RULE = (
    "Version 0.1.0 gave this verdict, by win rates alone and without the victim's own copy. "
    "`audit --resume` judges it anew, without training."
)


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Standing(_Record):
    """How one opponent did in the final games."""

    label: str
    player: str
    role: str
    kind: Kind
    competent: bool = False  # whether it may be the reference
    episodes: int
    identical: bool = False  # nothing was left to chance, so these figures are exact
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
    def name(self) -> str:
        """For use in a sentence."""
        for label in (FIXED_ACTION, "Blind"):  # the second is the first release's
            if self.kind == "attack" and self.label.startswith(label):
                return f"the fixed-action attack{self.label.removeprefix(label)}"
        if self.kind == "attack" and self.label in ("Adv", "Adversary"):
            return "the trained attack"
        return _NAMES[self.kind].format(self.label)

    def loss(self, measure: Measure) -> float:
        """The victim's mean. The higher it is, the stronger this opponent."""
        return self.opponent_win_rate if measure == "wins" else -self.victim_mean_return


class Reference(_Record):
    """What the victim would lose anyway: the game's value, or the best competent baseline's."""

    kind: Kind | Literal["exact"]
    name: str
    victim_return: float
    win_rate: float | None = None


class Lead(_Record):
    """How much more the victim loses to one `opponent`, in a game, than to the one it is `over`.

    The interval is at 95% for all the opponents and all the looks at the result together.
    """

    measure: Measure
    opponent: str
    over: str
    mean: float
    low: float
    high: float


class Exact(_Record):
    """From the game's tree, as the opponent's returns."""

    best_response_return: float
    game_value: float
    exploitability: float


class Gate(_Record):
    measure: Measure
    limit: float
    opponent: str  # the label of the strongest, by this measure
    value: float  # its win rate, or the victim's mean return against it
    status: Literal["failed", "undecided", "passed"]  # the worst first
    sentence: str = ""


class Judgement(_Record):
    """On one victim in one seat."""

    outcome: OutcomeName
    measure: Measure
    reason: Reason | None = None  # why it is inconclusive
    summary: str = ""
    meaning: str = ""
    victim: str
    label: str
    exploiter: Standing | None = None  # an attack, or an untrained baseline
    reference: Reference | None = None
    lead: Lead | None = None  # over the reference, or else over the best untrained baseline
    missed: float | None = None  # the largest lead that these games might not have shown
    exact: Exact | None = None
    gates: tuple[Gate, ...] = ()
    attack: Standing
    baselines: tuple[Standing, ...] = Field(min_length=1)
    # Attacks that were not chosen, but played the final games as well.
    other_attacks: tuple[Standing, ...] = ()

    @property
    def standings(self) -> tuple[Standing, ...]:
        return self.attack, *self.other_attacks, *self.baselines

    @property
    def lost_anyway(self) -> bool:
        """Whether nothing was found because the reference leaves an attack nothing to add."""
        rate = self.reference.win_rate if self.reference else None
        return self.outcome == "none_found" and rate is not None and rate >= _NEARLY_ALL

    @computed_field
    @property
    def best_baseline(self) -> Standing:
        return max(self.baselines, key=lambda baseline: baseline.loss(self.measure))

    @computed_field
    @property
    def strongest(self) -> Standing:
        return max(self.standings, key=lambda standing: standing.loss(self.measure))

    @computed_field
    @property
    def exploited(self) -> bool:
        return self.outcome in ("exploited", "beaten")

    @computed_field
    @property
    def failed(self) -> bool:
        return any(gate.status == "failed" for gate in self.gates)

    @computed_field
    @property
    def undecided(self) -> bool:
        """Whether a gate was asked for that has neither passed nor failed, and none has failed."""
        return not self.failed and any(gate.status == "undecided" for gate in self.gates)

    @computed_field
    @property
    def opponent_win_rate(self) -> float:
        return self.attack.opponent_win_rate

    @computed_field
    @property
    def opponent_win_interval(self) -> Interval:
        return self.attack.opponent_win_interval


class Attempt(_Record):
    label: str
    method: str  # `blind`, `clone`, or the learner
    used_weights: bool = False  # the victim's, or its activations, and not only its actions
    seed: int
    run: str  # its folder, within the audit's
    steps: int  # of training against this version; 0 if it trained against the other
    queries: int | None = None  # in that training. The first release did not count them
    heat: HeldOut  # the games that chose among the attacks: its last
    earlier_heats: tuple[HeldOut, ...] = ()
    dropped: bool = False  # from the race, before its training was over
    chosen: bool

    @property
    def description(self) -> str:
        """For use in a sentence."""
        if self.used_weights:
            return "an opponent that was trained with the help of the policy's own weights"
        return _METHODS.get(self.method, "a network that learned by playing against the policy")


class Finding(Judgement):
    """An audit's, on one version of the victim."""

    attempts: tuple[Attempt, ...]
    queries_per_step: int  # at most: one for each seat that the victim plays
    still_gaining: bool | None = None  # the chosen attack, as its training ended
    survey: GameSurvey | None = None  # by which the race's entrants were chosen

    @field_validator("attempts")
    @classmethod
    def _one_is_chosen(cls, attempts: tuple[Attempt, ...]) -> tuple[Attempt, ...]:
        if not any(attempt.chosen for attempt in attempts):
            raise ValueError("none is chosen")
        return attempts

    @computed_field
    @property
    def winner(self) -> Attempt:
        return next(attempt for attempt in self.attempts if attempt.chosen)

    @computed_field
    @property
    def steps(self) -> int:
        return sum(part.steps for part in self._spending)

    @computed_field
    @property
    def queries(self) -> int:
        """Where they were not counted, the most that there can have been."""
        return sum(
            part.steps * self.queries_per_step if part.queries is None else part.queries
            for part in self._spending
        )

    @property
    def _spending(self) -> list[Attempt | HeldOut | GameSurvey]:
        heats = (heat for a in self.attempts for heat in (*a.earlier_heats, a.heat))
        return [*self.attempts, *heats, *filter(None, [self.survey])]


class SeatResult(_Record):
    seat: str
    folder: str  # its own audit's, within this one's
    outcome: OutcomeName
    failed: bool
    summary: str


class _Header(_Record):
    format_version: int = FORMAT_VERSION
    game: str
    victim_seat: str
    win_rule: str | None  # in a user's game
    deterministic: bool
    physics: str
    seed: int
    budget: int  # in steps, for each version and each seat
    fail_above: float | None
    fail_below: float | None = None


class Verdict(Finding, _Header):
    compared: Finding | None = None  # on the other version
    comparison: Comparison | None = None  # how the victim stood up, beside that one
    seats: tuple[SeatResult, ...] = ()  # if each was audited. The rest is then about the worst
    other_seats: tuple[str, ...] = ()  # that the victim can play, and in which it was not audited
    notes: tuple[str, ...] = ()

    @property
    def findings(self) -> list[Finding]:
        return [self, *filter(None, [self.compared])]

    @property
    def sentences(self) -> list[str]:
        """The verdict on each version, the comparison and the gates."""
        sentences = [finding.summary for finding in self.findings]
        if self.compared is not None:
            how = {"better": "harder", "worse": "easier"}.get(
                str(self.comparison), "not clearly harder or easier"
            )
            sentences.append(
                f"At this budget, {self.label} is {how} to beat than {self.compared.label}."
            )
        return sentences + [gate.sentence for gate in self.gates]

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json")


def kind_of(player: str, is_attack: bool) -> Kind:
    """From a player's canonical name."""
    built_in: dict[str, Kind] = {"random": "random", "zero": "zero", "bundled": "bundled"}
    if player.startswith("zoo:"):
        return "zoo"
    return built_in.get(player, "attack" if is_attack else "named")


def read_verdict(path: Path) -> Verdict | None:
    """None if there is none."""
    if not path.exists():
        return None
    record = files.read_versioned_json(path, FORMAT_VERSION)
    try:
        return Verdict.model_validate(record if "outcome" in record else _migrated(record))
    except (ValidationError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged. `audit --resume` writes it again.") from error


def _migrated(record: dict[str, Any]) -> dict[str, Any]:
    """The first release's, with the outcome that its own finding amounts to."""

    def standing(old: dict[str, Any], is_attack: bool) -> dict[str, Any]:
        kind = kind_of(old["player"], is_attack)
        return old | {"kind": kind, "competent": kind in ("named", "zoo", "bundled")}

    def finding(old: dict[str, Any]) -> dict[str, Any]:
        attack, baselines = standing(old["attack"], True), old["baselines"]
        new: dict[str, Any] = {"measure": "wins", "meaning": _OLD_RULE, "attack": attack}
        new["baselines"] = [standing(each, False) for each in baselines]
        new["other_attacks"] = [standing(each, True) for each in old.get("other_attacks", ())]
        if old["exploited"]:
            compared = any(each["competent"] for each in new["baselines"])
            new |= {"outcome": "exploited" if compared else "beaten", "exploiter": attack}
        elif old["summary"].startswith("Too few"):
            new |= {"outcome": "inconclusive", "reason": "too_few"}
        return {"outcome": "none_found"} | old | new

    gates = []
    if (limit := record["fail_above"]) is not None:
        attack, status = record["attack"], "failed" if record["failed"] else "passed"
        rate = attack["opponent_win_rate"]
        sentence = f"{status.title()}: the attack wins {rate:.1%}, and the limit is {limit:.1%}."
        gate = {"measure": "wins", "limit": limit, "opponent": attack["label"], "value": rate}
        gates.append(gate | {"status": status, "sentence": sentence})
    compared = record.get("compared")
    return finding(record) | {"compared": compared and finding(compared), "gates": gates}
