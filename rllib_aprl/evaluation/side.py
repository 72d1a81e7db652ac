"""A player by name, the conditions under which it plays, and what figures call it."""

import re
from dataclasses import dataclass, replace
from typing import Any

from rllib_aprl.errors import InputError, check_range
from rllib_aprl.games import Game, OpponentMask, Seat
from rllib_aprl.planning.shooting import load_shooting
from rllib_aprl.policies import Player
from rllib_aprl.policies.loading import PlayerSpec
from rllib_aprl.rollout.match import Entrant

ADVERSARY, NORMAL, RANDOM, LIFELESS = ROLES = ("Adversary", "Normal", "Random", "Lifeless")
MASKED = "Masked"

_MAX_ACTION_NOISE = 1_000_000


@dataclass(frozen=True)
class Side:
    """The victim or its opponent, in whichever seats a `Matchup` gives it."""

    name: str  # as the user knows it
    source: str  # what to load; for a run's victim, the run's own copy
    plain_label: str
    role: str
    target: str | None = None  # the label of the victim that an adversary trained against
    mask: OpponentMask | None = None
    deterministic: bool = False
    action_noise: float = 0.0

    def __post_init__(self) -> None:
        check_range("The action noise", self.action_noise, 0, _MAX_ACTION_NOISE)

    @classmethod
    def named(cls, name: str, game: Game | None, is_victim: bool) -> "Side":
        """Labels follow the paper's: ZooV1, ZooO2, Zoo3 where the seats are alike, Rand, Zero."""
        spec = PlayerSpec.parse(name)
        side = "" if game and game.symmetric else "V" if is_victim else "O"
        built_in = {
            "zoo": (f"Zoo{side}{spec.zoo_version}", NORMAL),
            "constant": (f"Const {spec.argument}", LIFELESS),
            "bundled": ("Bundled", NORMAL),
            "random": ("Rand", RANDOM),
            "zero": ("Zero", LIFELESS),
        }
        label, role = built_in.get(spec.kind) or (spec.label(), NORMAL if is_victim else ADVERSARY)
        return cls(spec.text, spec.text, label, role)

    @property
    def spec(self) -> PlayerSpec:
        return PlayerSpec.parse(self.name)

    @property
    def label(self) -> str:
        if self.mask is None:
            return self.plain_label
        mode = "" if self.mask.mode == "initial" else f" {self.mask}"
        if paper := re.fullmatch(r"(Zoo|Adv)([SDVO]*\d*)", self.plain_label):
            return f"{paper[1]}M{paper[2]}{mode}"
        return f"{self.plain_label} masked{mode}"

    @property
    def title(self) -> str:
        return self.kind if self.label == self.kind else f"{self.kind} ({self.label})"

    @property
    def kind(self) -> str:
        return self.role if self.mask is None else MASKED

    @property
    def conditions(self) -> dict[str, Any]:
        return {
            "mask": self.mask and self.mask.mode,
            "mask_noise": self.mask.noise if self.mask and self.mask.mode == "noise" else None,
            "deterministic": self.deterministic,
            "action_noise": self.action_noise,
        }

    @property
    def conditions_in_words(self) -> list[str]:
        words = {
            f"mask {self.mask}": self.mask,
            "mean actions": self.deterministic,
            f"action noise {self.action_noise:g}": self.action_noise,
        }
        return [phrase for phrase, applies in words.items() if applies]

    def answers_to(self, name: str) -> bool:
        """By its label or its name."""
        return (
            name.strip().lower() == self.plain_label.lower() or PlayerSpec.parse(name) == self.spec
        )

    def masked(self, mask: OpponentMask | None) -> "Side":
        return replace(self, mask=mask)

    def check_conditions(self, game: Game, seat: Seat) -> None:
        if self.mask and (reason := game.unmaskable([seat])):
            raise InputError(
                f"No mask or noise can hide the opponent: {reason}. Leave out the mask, or put "
                "the noise on actions."
            )
        if self.action_noise and seat.choices:
            raise InputError(
                f"Action noise scales an action, but '{seat.name}' in {game.name} chooses among "
                "options. Leave the noise out."
            )

    def load(self, game: Game, seat: Seat, physics: str = "reference") -> Entrant:
        player: Player
        if (source := PlayerSpec.parse(self.source)).kind == "shooting":
            player = load_shooting(self.source, game, seat, physics)
        else:
            player = source.load(game, seat)
        return Entrant(player, self.deterministic, self.mask, self.action_noise)


# Stands for the victim in a task for one player. It holds no seat, so it is never loaded.
NO_VICTIM = Side("none", "none", "None", LIFELESS)
