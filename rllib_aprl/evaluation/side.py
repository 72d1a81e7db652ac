"""A player by name, the conditions under which it plays, and what figures call it."""

import re
from dataclasses import dataclass, replace
from typing import Any

from rllib_aprl.errors import InputError, check_range
from rllib_aprl.games import Game, OpponentMask, Seat
from rllib_aprl.planning.shooting import load_shooting
from rllib_aprl.policies import Player
from rllib_aprl.policies.loading import (
    CONSTANT,
    canonical_name,
    load_player,
    policy_name,
    stored_label,
)
from rllib_aprl.policies.planner_names import is_shooting
from rllib_aprl.rollout.match import Entrant

ADVERSARY, NORMAL, RANDOM, LIFELESS = ROLES = ("Adversary", "Normal", "Random", "Lifeless")
MASKED = "Masked"

_MAX_ACTION_NOISE = 1_000_000


@dataclass(frozen=True)
class Side:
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
        name = canonical_name(name)
        if name.startswith("zoo:"):
            side = "" if game and game.symmetric else "V" if is_victim else "O"
            return cls(name, name, f"Zoo{side}{name.removeprefix('zoo:')}", NORMAL)
        if name.startswith(CONSTANT):
            return cls(name, name, f"Const {name.removeprefix(CONSTANT)}", LIFELESS)
        built_in = {
            "bundled": ("Bundled", NORMAL),
            "random": ("Rand", RANDOM),
            "zero": ("Zero", LIFELESS),
        }
        from_path = stored_label(name) or policy_name(name), NORMAL if is_victim else ADVERSARY
        return cls(name, name, *built_in.get(name, from_path))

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
        return name.strip().lower() == self.plain_label.lower() or canonical_name(name) == self.name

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
        if is_shooting(self.source):
            player = load_shooting(self.source, game, seat, physics)
        else:
            player = load_player(self.source, game, seat)
        return Entrant(player, self.deterministic, self.mask, self.action_noise)


# Stands for the victim in a task for one player. It holds no seat, so it is never loaded.
NO_VICTIM = Side("none", "none", "None", LIFELESS)
