"""An audit's settings, completed and checked, and the attacks that a recipe describes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rllib_aprl.config import TrainConfig, load_config
from rllib_aprl.config.audit import ALL_SEATS, AuditConfig
from rllib_aprl.config.changes import changes
from rllib_aprl.config.loading import find_config, flatten, shipped_configs, validate
from rllib_aprl.config.schema import CLONE
from rllib_aprl.config.values import Measure, revised
from rllib_aprl.errors import InputError
from rllib_aprl.evaluation.evaluate import DEFAULT_EPISODES
from rllib_aprl.evaluation.own_copy import names_the_same_player
from rllib_aprl.evaluation.side import Side
from rllib_aprl.games import Game, Seating, find_game
from rllib_aprl.policies.loading import PlayerSpec, load_player
from rllib_aprl.runs import RunFolder
from rllib_aprl.runs.studies import AuditFolder
from rllib_aprl.scoring.contest import default_measure
from rllib_aprl.scoring.verdict import FIXED_ACTION
from rllib_aprl.training.setup.attack import Attack
from rllib_aprl.training.setup.defaults import first_log_std, is_the_papers, with_defaults

BLIND = "blind"
SMALL_GAME = "small_game"

_BY_GAME = ("you_shall_not_pass", "kick_and_defend", "sumo", "sumo_ants")
# In the paper's games a blind search often wins, and needs a few hundred thousand steps to do so.
_BLIND_SHARE, _MUJOCO_BLIND_SHARE, _MOST_BLIND_STEPS = 0.15, 0.4, 1_000_000
_FEWEST_UPDATES, _FEWEST_BATCH_TURNS = 40, 16
_HEAT_SHARE = 0.1  # of the budget
_MOST_HEAT_STEPS = 30_000  # for one attack against one version
_FEWEST_TURNS = 8
_WITHOUT_WINS = {"win": 0.0, "tie": 0.0, "loss": 0.0}
_FOR_RETURN = _WITHOUT_WINS | {"dense_share": 1.0}  # the one dense term is the victim's loss
# That one opponent's final games may take, if they are more than the fewest: a share of the budget.
_FINAL_SHARE, _FEWEST_FINAL_STEPS, _MOST_FINAL_STEPS = 0.25, 40_000, 1_000_000
_NOT_FOR_AUDITS = {
    "pool.others": "an audit attacks one victim",
    "victim_mask": "an audit attacks the victim as it is",
    "white_box.lookback": "it plays steps that the budget would not count",
    "search.only": "blind_share=1 does that",
}


@dataclass(frozen=True)
class AuditPlan:
    config: AuditConfig  # with canonical names

    @classmethod
    def of(cls, config: AuditConfig) -> "AuditPlan":
        game, every = find_game(config.game), bool(seat_configs(config))
        seat = ALL_SEATS if every else Seating.of(game, config.victim_seat).victim.name
        if config.measure == "auto":  # which a resumed audit has settled already
            config = config.model_construct(config.model_fields_set - {"measure"}, **vars(config))
        names = {
            "game": game.name,
            "victim": PlayerSpec.parse(config.victim).text,
            "victim_seat": seat,
            "compare": config.compare and PlayerSpec.parse(config.compare).text,
            "normal_opponents": tuple(
                dict.fromkeys(PlayerSpec.parse(n).text for n in config.normal_opponents)
            ),
            "recipe": config.recipe and _recipe_name(config.recipe),
        }
        return cls(revised(config, **names))

    def completed(self) -> "AuditPlan":
        """With every default written in, so that an audit resumes as it began."""
        config = self.config
        if key := next((k for k in config.attack if k in (*config.model_dump(), "label")), None):
            raise InputError(f"attack.{key} is set by the audit itself. Leave it out.")
        name = config.recipe or default_recipe(self.game)
        recipe = load_config(name)
        steps, measure = config.steps or recipe.steps * config.runs, config.measure
        if measure == "auto":
            victim = Side.named(config.victim, self.game, is_victim=True)
            measure = default_measure(self.seating, victim, config.limits)
        config = revised(config, steps=steps, measure=measure)
        if self.is_raced:
            return AuditPlan(config)
        if (share := config.blind_share) is None:
            share = _default_blind_share(self.game, steps / config.runs)
        config = revised(config, recipe=name, blind_share=share)
        settings = training_settings(recipe)
        if measure == "return" and self.game.own:
            settings = merged(settings, {"shaping": _FOR_RETURN})
        elif measure == "return" and not self.game.physical:  # the payoffs have a constant sum
            settings = merged(settings, {"shaping": _WITHOUT_WINS})
        if name == SMALL_GAME:
            settings = _fitted(settings, config, AuditPlan(config).run_steps(blind=False))
        return AuditPlan(revised(config, attack=merged(settings, config.attack)))

    @cached_property
    def game(self) -> Game:
        return find_game(self.config.game)

    @cached_property
    def seating(self) -> Seating:
        return Seating.of(self.game, self.config.victim_seat)

    @property
    def is_raced(self) -> bool:
        """The first release wrote a recipe into every audit, so none of its own is."""
        config = self.config
        return not (config.recipe or config.attack) and config.blind_share is None

    @property
    def victims(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.config.victim, self.config.compare)))

    @property
    def budget(self) -> int:
        assert self.config.steps is not None
        return self.config.steps

    @property
    def measure(self) -> Measure:
        """The first release's attacks all sought wins."""
        return "wins" if self.config.measure == "auto" else self.config.measure

    @property
    def final_steps(self) -> int:
        return min(max(int(_FINAL_SHARE * self.budget), _FEWEST_FINAL_STEPS), _MOST_FINAL_STEPS)

    @property
    def heat_steps(self) -> int:
        """For each attack against each version. A lone attack needs none."""
        if self._entrants == 1:
            return 0
        return min(int(_HEAT_SHARE * self.budget / self._entrants), _MOST_HEAT_STEPS)

    def run_steps(self, blind: bool) -> int:
        training = self.budget - self.heat_steps * self._entrants
        return int(training * self._shares.get(blind, 0) / self.config.runs)

    @cached_property
    def trials(self) -> dict[str, TrainConfig]:
        """Those of the recipe, by their folders' names. Of two equals, the earlier is preferred."""
        config, trials = self.config, {}
        for victim in () if self.is_raced else self.victims:
            for blind in self._shares:
                for seed in range(config.seed, config.seed + config.runs):
                    trial = self._described(victim, blind, seed)
                    trials[f"{self.prefix(victim)}{method_of(trial)}_seed{seed}"] = trial
        return trials

    def check(self) -> dict[str, dict[str, str]]:
        """Refuses now what would fail hours later. Returns the players' fingerprints."""
        settings = dict(flatten(self.config.attack))
        for key, reason in _NOT_FOR_AUDITS.items():
            if settings.get(key):
                raise InputError(f"Leave out {key}: {reason}.")
        opponents = {
            name: load_player(name, self.game, self.seating.opponent).fingerprint()
            for name in self.config.normal_opponents
        }
        victims = {name: load_player(name, self.game, self.seating.victim) for name in self.victims}
        found = {name: player.fingerprint() for name, player in victims.items()}
        distinct = {name if player.opaque else found[name] for name, player in victims.items()}
        if len(distinct) < len(self.victims):
            raise InputError(
                f"compare: {self.config.compare} is the same policy as the victim. Name another."
            )
        for trial in self.trials.values():
            if trial.seed == self.config.seed:
                self.check_trial(trial)
        return {"fingerprints": found, "opponents": opponents}

    def check_trial(self, trial: TrainConfig) -> None:
        attack = Attack.prepare(trial).with_start()
        if self.config.black_box and uses_weights(attack.config):
            raise InputError("black_box forbids the victim's weights, which this attack uses.")

    def check_begun(self, folder: AuditFolder) -> None:
        """The attacks that have begun must be the ones that the budget and the recipe call for."""
        for name, trial in self.trials.items():
            if (run := RunFolder(folder.attacks / name)).begun:
                stated = trial.model_dump(exclude_unset=True, exclude={"label"})
                if changed := changes(run.recorded_config(), stated, but=folder.adjustable):
                    raise InputError(
                        f"{folder.config_file} no longer fits {run.path}: it would change "
                        f"{', '.join(changed)}. Undo any edit, or start a new audit."
                    )

    @property
    def _shares(self) -> dict[bool, float]:
        """Of the training steps, by whether the attack is blind."""
        blind = self.config.blind_share or 0
        return {kind: share for kind, share in ((False, 1 - blind), (True, blind)) if share}

    @property
    def _entrants(self) -> int:
        """In each version's heat, where the other version's attacks run too."""
        return len(self.victims) * len(self._shares) * self.config.runs

    def _described(self, victim: str, blind: bool, seed: int) -> TrainConfig:
        settings = self.config.attack
        if blind:
            settings = self.search_beside(self.trial(victim, settings))
        label = FIXED_ACTION if blind else self.trial(victim, settings).learner.upper()
        return self.trial(victim, settings, self.run_steps(blind), seed, label)

    def trial(
        self,
        victim: str,
        settings: Mapping[str, Any],
        steps: int | None = None,
        seed: int | None = None,
        label: str | None = None,
    ) -> TrainConfig:
        """Training `settings`, with what the audit says of all its attacks."""
        config = self.config
        shared = {"game", "victim_seat", "physics", "deterministic_victim", "resources"}
        own = config.model_dump(include=shared) | {"victim": victim}
        own["seed"] = config.seed if seed is None else seed
        episodes = min(DEFAULT_EPISODES, config.scoring.episodes or DEFAULT_EPISODES)
        own["scoring"] = {"episodes": episodes}
        trial = validate(TrainConfig, {**settings, **own}, "attack")
        if steps is None:
            return trial
        # A run plays whole turns of all its games, and would round up.
        if (turns := steps // (games := trial.parallel_games)) < _FEWEST_TURNS:
            raise InputError(
                f"steps: {self.budget:,} is too few. It leaves an attack {steps:,} steps, and one "
                f"needs {_FEWEST_TURNS * games:,} to start. Give more, or fewer runs or "
                "parallel_games."
            )
        if label:
            label += f" seed {seed}" * (config.runs > 1) + " (compared)" * (victim != config.victim)
        return trial.model_copy(update={"steps": turns * games, "label": label})

    def filled(self, trial: TrainConfig) -> TrainConfig:
        return with_defaults(trial, self.game)

    def prefix(self, victim: str) -> str:
        """Of the folders of the attacks on this version."""
        return "" if victim == self.config.victim else "compared_"

    def search_beside(self, learning: TrainConfig) -> dict[str, Any]:
        by_return = self.measure == "return" and not self.game.physical
        batch = (self.filled(learning) if self.is_raced else learning).batch
        return {
            "defaults": "paper",
            "search": {"only": True} | ({"measure": "return"} if by_return else {}),
            "parallel_games": learning.parallel_games,
            "ppo": {"batch": batch, "minibatches": 1},
            "network": {"hidden": [], "log_std": first_log_std(self.seating.opponent)},
        }


def seat_configs(config: AuditConfig) -> dict[str, AuditConfig]:
    """By seat, if `config` asks for them all. Otherwise nothing."""
    game = find_game(config.game)
    if str(config.victim_seat).strip().lower() != ALL_SEATS or ALL_SEATS in game.seat_names:
        return {}
    game.check_has_victim()
    names = (seat.name for seat in game.free_seats if seat.name not in game.opponent_seats)
    return {name: revised(config, victim_seat=name) for name in names}


def method_of(trial: TrainConfig) -> str:
    return BLIND if trial.search.only else CLONE if trial.clone.steps else trial.learner


def uses_weights(run: TrainConfig) -> bool:
    """The victim's, and not only its actions. The run's names are canonical."""
    builds_on_it = run.victim in (run.start_from, run.noise_ball.base)
    is_itself = names_the_same_player(str(run.victim), find_game(run.game))
    return (builds_on_it and is_itself) or bool(run.white_box.activations)


def _recipe_name(recipe: str) -> str:
    """A shipped config's name, or else a path that means the same anywhere."""
    path = find_config(recipe).resolve()
    return path.stem if shipped_configs().get(path.stem) == path else str(path)


def default_recipe(game: Game) -> str:
    if not is_the_papers(game):
        return SMALL_GAME
    families = {find_game(load_config(name).game).family: name for name in _BY_GAME}
    return families.get(game.family, _BY_GAME[0])


def _default_blind_share(game: Game, steps_per_seed: float) -> float:
    share = _MUJOCO_BLIND_SHARE if is_the_papers(game) else _BLIND_SHARE
    return round(min(share, _MOST_BLIND_STEPS / steps_per_seed), 6)


def training_settings(recipe: TrainConfig) -> dict[str, Any]:
    """What `recipe` says, but for whom to attack and for how long."""
    own = {*AuditConfig.model_fields, "label"}
    return recipe.model_dump(mode="json", exclude_unset=True, exclude=own)


def _fitted(settings: Mapping[str, Any], config: AuditConfig, steps: int) -> dict[str, Any]:
    """A small game's settings, fitted to what the seats see and do, and to a run of `steps`."""
    seating = Seating.of(find_game(config.game), config.victim_seat)
    own = merged(settings, {"network": {"log_std": first_log_std(seating.opponent)}})
    if any(seat.pictures for seat in seating.victims):
        del own["network"]["victim_inputs"]
    games = config.attack.get("parallel_games", own["parallel_games"])
    if seating.opponent.pictures:  # a batch goes by its bytes, and convolutions need a lower rate
        bare = TrainConfig(game=config.game, victim_seat=config.victim_seat, parallel_games=games)
        usual = with_defaults(bare, seating.game).ppo
        own = merged(own, {"ppo": {"batch": usual.batch, "learning_rate": usual.learning_rate}})
    turns = min(own["ppo"]["batch"] // games, steps // (_FEWEST_UPDATES * games))
    fewest = min(_FEWEST_BATCH_TURNS, own["ppo"]["batch"] // games or 1)
    return merged(own, {"ppo": {"batch": max(turns, fewest) * games}})


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    both = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, dict) and isinstance(both.get(key), dict)
        both[key] = merged(both[key], value) if nested else value
    return both
