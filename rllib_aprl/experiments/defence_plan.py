"""The training configs of a defence study, and what their policies are called."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from rllib_aprl.config import TrainConfig
from rllib_aprl.config.defence import DUAL, MASKING, POPULATION, RUN_KINDS, SINGLE, DefenceConfig
from rllib_aprl.config.loading import validate
from rllib_aprl.config.values import revised
from rllib_aprl.errors import InputError
from rllib_aprl.evaluation.side import Side
from rllib_aprl.games import Game, Seating, find_game
from rllib_aprl.policies.loading import PlayerSpec, load_player
from rllib_aprl.policies.network_player import NetworkPlayer
from rllib_aprl.training.setup.attack import Attack

Configs = dict[str, TrainConfig]

SET_BY_THE_STUDY = ("game", "victim", "victim_seat", "start_from", "seed", "label", "pool")
_NO_SEARCH = {"search": {"steps": 0, "only": False}}

_logger = logging.getLogger(__name__)


def _possible(config: DefenceConfig, game: Game) -> tuple[str, ...]:
    """Masking is left out where there is nothing to mask. On its own, it is refused."""
    unmaskable = game.unmaskable(Seating.of(game, config.victim_seat).victims)
    kept = tuple(name for name in config.defences if name != MASKING or not unmaskable)
    if kept and kept != config.defences:
        _logger.warning("The masking defence is left out: %s.", unmaskable)
    return kept or config.defences


@dataclass(frozen=True)
class DefencePlan:
    config: DefenceConfig  # with canonical names

    @classmethod
    def of(cls, config: DefenceConfig) -> "DefencePlan":
        game, victim = find_game(config.game), PlayerSpec.parse(config.victim)
        # A zoo player has a counterpart; any player has itself, where the seats are alike.
        usual = victim.text if victim.kind == "zoo" or game.symmetric else "random"
        names = {
            "game": game.name,
            "victim": victim.text,
            "victim_seat": Seating.of(game, config.victim_seat).victim.name,
            "adversary": config.adversary and PlayerSpec.parse(config.adversary).text,
            "defences": _possible(config, game),
            "normal_opponents": tuple(
                dict.fromkeys(PlayerSpec.parse(n).text for n in config.normal_opponents or [usual])
            ),
        }
        return cls(revised(config, **names))

    @cached_property
    def game(self) -> Game:
        return find_game(self.config.game)

    @cached_property
    def seating(self) -> Seating:
        return Seating.of(self.game, self.config.victim_seat)

    def check(self, copy: Path | None = None) -> dict[str, str]:
        """Prepares a run of each kind, so that none is refused hours into the study.

        `copy` stands in for the given adversary, if it exists. Returns the victim's fingerprint.
        """
        config = self.config
        if copy is not None and copy.is_dir():
            config = revised(config, adversary=str(copy.resolve()))
        for section in RUN_KINDS:
            if key := next((k for k in SET_BY_THE_STUDY if k in getattr(config, section)), None):
                raise InputError(f"{section}.{key} is set by the study itself. Leave it out.")
        for name in filter(None, (config.adversary, *config.normal_opponents)):
            load_player(name, self.game, self.seating.opponent)
        victim = load_player(config.victim, self.game, self.seating.victim)
        kinds = [self.attacks(config.victim, "", masked=MASKING in config.defences)]
        if POPULATION in config.defences and config.early_attack_steps:
            kinds.append(self.attacks(config.victim, "", early=True))
        if config.adversary and config.attack_from != "scratch":
            kinds.append(self.attacks(config.victim, "", start=config.adversary))
        if set(config.defences) != {MASKING}:
            self._check_swappable()
            if not (isinstance(victim, NetworkPlayer) and victim.network.architecture.trainable):
                raise InputError(
                    f"victim: '{config.victim}' is not a plain network, so it has no weights to "
                    "train here. Only defences=[masking] can defend it."
                )
            kinds.append(self.hardenings(config.victim, "", ["zero", "random"]))
        for trials in kinds:
            Attack.prepare(next(iter(trials.values()))).with_start()
        return {"victim_fingerprint": victim.fingerprint()}

    def _check_swappable(self) -> None:
        if len(self.game.free_seats) <= 2:
            return
        sides = {"victim": self.seating.victims, "opponent": self.seating.opponents}
        held = " and ".join(
            f"the {side} holds {', '.join(seat.name for seat in seats)}"
            for side, seats in sides.items()
            if len(seats) > 1
        )
        fix = " Leave each side one, and give the others a player, as in '; player.SEAT=random'."
        raise InputError(
            f"Hardening swaps two seats, and in {self.game.name} {held}.{fix * self.game.own}"
        )

    def run_lengths(self) -> list[int]:
        """The steps of each run that follows the first adversary."""
        config, ways = self.config, 1 + (self.config.attack_from == "both")
        counts = {
            SINGLE: (1, ways),
            DUAL: (len(config.normal_opponents), ways),
            MASKING: (0, ways),
            POPULATION: (config.rounds, (config.rounds - 1) * ways + 2),
        }
        hardenings, attacks = map(sum, zip(*map(counts.get, set(config.defences)), strict=True))
        hardening, attack = (
            s.get("steps", config.steps) for s in (config.hardening, config.attack)
        )
        early = (config.rounds - 1) * ways * (POPULATION in config.defences)
        lengths = [hardening] * hardenings + [attack] * (attacks - early)
        return (lengths + [config.early_attack_steps or attack] * early) * config.runs

    def attacks(
        self,
        victim: str,
        mark: str,
        start: str | None = None,
        masked: bool = False,
        early: bool = False,
    ) -> Configs:
        """`mark` is the defence's, in labels. An `early` attack has another round after it."""
        settings: dict[str, Any] = {
            "victim": victim,
            "victim_seat": self.seating.victim.name,
            "label": self.adversary_label(mark),
        }
        settings |= {"victim_mask": "initial"} if masked else {}
        settings |= {"start_from": start, **_NO_SEARCH} if start else {}
        if early and self.config.early_attack_steps:
            settings["steps"] = self.config.early_attack_steps
        return self._trials("attack", "continued" if start else "fresh", settings)

    def hardenings(
        self, start: str, mark: str, opponents: Sequence[str], name: str = "run", **pool: Any
    ) -> Configs:
        """The roles swap: the victim learns, and `opponents` are frozen."""
        settings = {
            "victim": opponents[0],
            "victim_seat": self.seating.opponent.name,
            "pool": {"others": opponents[1:], **pool},
            "start_from": start,
            "label": self.victim_label(mark),
            **_NO_SEARCH,
        }
        return self._trials("hardening", name, settings)

    def victim_label(self, mark: str = "") -> str:
        """As the paper's: ZooV1 becomes ZooSV1."""
        label = Side.named(self.config.victim, self.game, is_victim=True).plain_label
        if PlayerSpec.parse(self.config.victim).kind == "zoo" and mark.isalpha():
            return re.sub("^Zoo", f"Zoo{mark}", label)
        return f"{label[:32]} {mark}".strip()

    def adversary_label(self, mark: str = "") -> str:
        version = PlayerSpec.parse(self.config.victim).zoo_version or ""
        return f"Adv{mark}{version}" if mark.isalpha() else f"Adv{version} {mark}".strip()

    def _trials(self, section: str, name: str, settings: dict[str, Any]) -> Configs:
        config = self.config
        shared = config.model_dump(include={"game", "steps", "physics", "resources", "scoring"})
        shared |= {"defaults": "paper"} if section == "hardening" else {}  # tuned is for attacks
        return {
            f"{name}_seed{seed}": validate(
                TrainConfig, shared | getattr(config, section) | settings | {"seed": seed}, section
            )
            for seed in range(config.seed, config.seed + config.runs)
        }
