"""The runs and audits of a defence study, and what their policies are called."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rllib_aprl.config import TrainConfig
from rllib_aprl.config.audit import ALL_SEATS, AuditConfig
from rllib_aprl.config.defence import (
    DUAL,
    MASKING,
    POPULATION,
    SELF_PLAY_DEFENCE,
    SINGLE,
    DefenceConfig,
)
from rllib_aprl.config.loading import validate
from rllib_aprl.config.schema import DEFENDER
from rllib_aprl.config.values import Measure, revised
from rllib_aprl.errors import InputError
from rllib_aprl.evaluation.side import Side
from rllib_aprl.evaluation.survey import GameSurvey
from rllib_aprl.experiments.audit_plan import merged
from rllib_aprl.experiments.hardening import Recipes, Settings
from rllib_aprl.games import Game, Seating, find_game
from rllib_aprl.policies import Player
from rllib_aprl.policies.loading import PlayerSpec, load_player
from rllib_aprl.scoring.contest import default_measure
from rllib_aprl.training.setup.attack import Attack
from rllib_aprl.training.setup.cast import canonical_path

Configs = dict[str, TrainConfig]

_NO_SEARCH = {"search": {"steps": 0, "only": False}}
_OF_THE_CLONE = "network", "normalise", "clone"  # the sections of `hardening` that it takes

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Round:
    """A hardening, and then an attack on its result."""

    defence: str
    name: str  # in tables
    stage: str  # the folder of the hardening
    mark: str  # in labels
    is_early: bool = False  # another round follows
    attacks_both_ways: bool = False


@dataclass(frozen=True)
class Opposition:
    """What is known of the victim's opponents when a round begins."""

    adversaries: Sequence[str]  # the newest first
    normal: Sequence[str]
    survey: GameSurvey


@dataclass(frozen=True)
class DefencePlan:
    config: DefenceConfig  # with canonical names

    @classmethod
    def of(cls, config: DefenceConfig) -> "DefencePlan":
        game, victim = find_game(config.game), PlayerSpec.parse(config.victim)
        every = str(config.victim_seat).lower() == ALL_SEATS and ALL_SEATS not in game.seat_names
        seating = Seating.of(game, None if every else config.victim_seat)
        # A zoo player has a counterpart; any player has itself, where the seats are alike.
        usual = [victim.text if victim.kind == "zoo" or game.symmetric else "random"]
        audited = config.defences == (SELF_PLAY_DEFENCE,) and cls(config).begins_with_an_audit
        normal = config.normal_opponents or ([] if config.audit or audited else usual)
        names = {
            "game": game.name,
            "victim": victim.text,
            "victim_seat": ALL_SEATS if every else seating.victim.name,
            "audit": config.audit and canonical_path(config.audit),
            "adversary": config.adversary and PlayerSpec.parse(config.adversary).text,
            "defences": _possible(config, seating),
            "normal_opponents": tuple(dict.fromkeys(PlayerSpec.parse(n).text for n in normal)),
        }
        return cls(revised(config, **names))

    @cached_property
    def game(self) -> Game:
        return find_game(self.config.game)

    @cached_property
    def seatings(self) -> list[Seating]:
        """One for each seat in which the victim is defended."""
        game, seat = self.game, self.config.victim_seat
        every = seat == ALL_SEATS and seat not in game.seat_names
        return [
            Seating.of(game, name)
            for name in ([s.name for s in game.free_seats] if every else [seat])
        ]

    @property
    def seating(self) -> Seating:
        return self.seatings[0]

    @cached_property
    def victim(self) -> Player:
        return load_player(self.config.victim, self.game, self.seating.victim)

    @cached_property
    def measure(self) -> Measure:
        if self.config.measure != "auto":
            return self.config.measure
        return default_measure(self.seating, Side.named(self.config.victim, self.game, True), {})

    @property
    def is_raced(self) -> bool:
        """Whether an attack from scratch is an audit. Training keys describe another."""
        return self.config.attack.keys() <= {"steps"}

    @property
    def begins_with_an_audit(self) -> bool:
        return bool(self.config.audit) or (self.is_raced and not self.config.adversary)

    @cached_property
    def needs_clone(self) -> bool:
        """Whether the hardening's learner cannot train the victim's own weights."""
        learner = self.config.hardening.get("learner", "ppo")
        return set(self.config.defences) != {MASKING} and not self._trains(
            self.config.victim, self.seating.opponent.name, learner
        )

    def rounds(self, defence: str) -> list[Round]:
        if defence in (SINGLE, DUAL, MASKING):
            return [Round(defence, defence, defence, defence[0].upper())]
        stem, last = "round" if defence == POPULATION else defence, self.config.rounds

        def mark(number: int) -> str:
            again = f" {number}" * (number > 1)
            return f"P{number}" if defence == POPULATION else f"(hardened{again})"

        return [
            Round(
                defence,
                f"{defence}, round {number}",
                f"{stem}_{number}",
                mark(number),
                is_early=number < last,
                attacks_both_ways=number == last and defence == POPULATION,
            )
            for number in range(1, last + 1)
        ]

    def run_lengths(self) -> list[int]:
        """The steps of each run that follows the first adversary."""
        config, lengths = self.config, []
        hardening = config.hardening.get("steps", config.steps)
        for each in (each for name in set(config.defences) for each in self.rounds(name)):
            counts = {DUAL: len(config.normal_opponents), MASKING: 0}
            ways = 1 + (each.attacks_both_ways or config.attack_from == "both")
            lengths += [hardening] * counts.get(each.defence, 1)
            lengths += [self.attack_steps(each.is_early)] * ways
        return lengths * config.runs

    def attack_steps(self, early: bool = False) -> int:
        """Of one seed."""
        config = self.config
        steps: int = (early and config.early_attack_steps) or config.attack.get(
            "steps", config.steps
        )
        return steps

    def audit(self, victim: str, normal: Sequence[str], early: bool = False) -> AuditConfig:
        config = self.config
        shared = {"game", "victim_seat", "deterministic_victim", "seed", "physics", "resources"}
        settings = config.model_dump(include={*shared, "runs"}) | {
            "victim": victim,
            "measure": self.measure,
            "steps": self.attack_steps(early) * config.runs,
            "normal_opponents": [name for name in normal if name not in ("random", "zero")],
        }
        return validate(AuditConfig, settings, "attack")

    def attacks(
        self,
        victim: str,
        mark: str,
        start: str | None = None,
        masked: bool = False,
        early: bool = False,
    ) -> Configs:
        """`mark` is the defence's, in labels. An `early` attack has another round after it."""
        settings = self.config.attack | {
            "victim": victim,
            "victim_seat": self.seating.victim.name,
            "label": self.adversary_label(mark),
            "steps": self.attack_steps(early),
        }
        settings |= {"deterministic_victim": True} if self.config.deterministic_victim else {}
        settings |= {"victim_mask": "initial"} if masked else {}
        settings |= {"start_from": start, **_NO_SEARCH} if start else {}
        return self._trials("attack", "continued" if start else "fresh", settings)

    def hardenings(self, round_: Round, start: str | None, opposition: Opposition) -> Configs:
        """The roles swap: the victim learns, from `start`. Masking trains nothing."""
        own = {key: value for key, value in self.config.hardening.items() if key != "clone"}
        own |= {"start_from": start, "label": self.victim_label(round_.mark), **_NO_SEARCH}
        trials = Configs()
        for name, recipe in self._recipes(round_.defence, opposition).items():
            trials |= self._trials("hardening", name, self._defender(merged(recipe, own)))
        return trials

    def cloning(self, opposition: Opposition) -> Configs:
        config, recipes = self.config, self._default_recipes(opposition)
        opponents = opposition.adversaries, opposition.normal
        recipe = recipes.cloning(self._hardening_steps, *opponents, config.victim, self.victim)
        own = {key: config.hardening[key] for key in _OF_THE_CLONE if key in config.hardening}
        settings = merged(recipe, own | {"label": self.victim_label("(clone)")})
        settings["steps"] = settings["clone"]["steps"]
        return dict(list(self._trials("hardening", "run", self._defender(settings)).items())[:1])

    def victim_label(self, mark: str = "") -> str:
        """As the paper's: ZooV1 becomes ZooSV1."""
        label = Side.named(self.config.victim, self.game, is_victim=True).plain_label
        if PlayerSpec.parse(self.config.victim).kind == "zoo" and mark.isalpha():
            return re.sub("^Zoo", f"Zoo{mark}", label)
        return f"{label[: min(32, 39 - len(mark))]} {mark}".strip()

    def adversary_label(self, mark: str = "") -> str:
        version = PlayerSpec.parse(self.config.victim).zoo_version or ""
        return f"Adv{mark}{version}" if mark.isalpha() else f"Adv{version} {mark}".strip()

    @property
    def _hardening_steps(self) -> int:
        steps: int = self.config.hardening.get("steps", self.config.steps)
        return steps

    def _recipes(self, defence: str, opposition: Opposition) -> dict[str, Settings]:
        """By the names of its runs. The paper's differ only in whom they train against."""
        adversaries, normal = opposition.adversaries, opposition.normal

        def against(first: str, *others: str, **pool: Any) -> Settings:
            return {"victim": first, "pool": {"others": others, **pool}}

        if defence == SELF_PLAY_DEFENCE:
            newest = adversaries[0]
            rival = newest if self._trains(newest, self.seating.victim.name, deep=True) else None
            recipes = self._default_recipes(opposition)
            return {"run": recipes.self_play(self._hardening_steps, adversaries, normal, rival)}
        if defence == POPULATION:  # the normal opponents start with as much weight as the others
            weights = [1 / len(group) for group in (adversaries, normal) for _ in group]
            return {"run": against(*adversaries, *normal, weights=weights, draw="hardest")}
        if defence == DUAL:
            return {f"with_{n}": against(adversaries[0], each) for n, each in enumerate(normal, 1)}
        return {"run": against(adversaries[0])} if defence == SINGLE else {}

    def _default_recipes(self, opposition: Opposition) -> Recipes:
        both = len(self.seatings) > 1
        return Recipes(self.game, self.seating.victim, both, self.measure, opposition.survey)

    def _defender(self, settings: Settings) -> Settings:
        """The tuned defaults are for attacks."""
        swapped = {"role": DEFENDER, "victim_seat": self.seating.opponent.name}
        return {"defaults": "paper"} | settings | swapped

    def _trains(self, player: str, against: str, learner: str = "ppo", deep: bool = False) -> bool:
        """Whether `learner` can train it on. A `deep` one is more than a fixed action."""
        bare: Settings = {
            "defaults": "paper",
            "victim": "zero",
            "victim_seat": against,
            "learner": learner,
        }
        attack = Attack.prepare(TrainConfig(game=self.game.name, start_from=player, **bare))
        try:
            return bool(attack.with_start().architecture.hidden) or not deep
        except InputError:
            return False

    def _trials(self, section: str, name: str, settings: Settings) -> Configs:
        config = self.config
        shared = config.model_dump(include={"game", "steps", "physics", "resources", "scoring"})
        return {
            f"{name}_seed{seed}": validate(TrainConfig, shared | settings | {"seed": seed}, section)
            for seed in range(config.seed, config.seed + config.runs)
        }


def _possible(config: DefenceConfig, seating: Seating) -> tuple[str, ...]:
    """Masking is left out where there is nothing to mask. On its own, it is refused."""
    unmaskable = seating.game.unmaskable(seating.victims)
    kept = tuple(name for name in config.defences if name != MASKING or not unmaskable)
    if kept and kept != config.defences:
        _logger.warning("The masking defence is left out: %s.", unmaskable)
    return kept or config.defences
