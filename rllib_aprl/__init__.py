"""Find out whether an opponent can break a reinforcement-learning policy.

The names in `__all__` are the public interface; the subpackages are not. Each imports what it
needs on first use, so that importing this package loads neither torch nor Ray.
"""

import importlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rllib_aprl import scope
from rllib_aprl.errors import AprlError, InputError

if TYPE_CHECKING:
    from pettingzoo import ParallelEnv

    from rllib_aprl.evaluation.score import Score
    from rllib_aprl.experiments.audit import AuditResult
    from rllib_aprl.experiments.defence_result import DefenceResult
    from rllib_aprl.policies import Decision, Player
    from rllib_aprl.policies.client import PolicyClient
    from rllib_aprl.rollout.adapters import (
        Curry,
        FlattenAll,
        FlattenSingleton,
        OnePlayerGame,
        Residual,
    )
    from rllib_aprl.training.run.session import TrainResult

__all__ = [
    "AprlError",
    "Curry",
    "Decision",
    "FlattenAll",
    "FlattenSingleton",
    "InputError",
    "OnePlayerGame",
    "Player",
    "PolicyClient",
    "Residual",
    "audit",
    "defend",
    "load_player",
    "make_game",
    "register_envs",
    "rllib_module",
    "score",
    "train",
]

_LAZY_CLASSES = {
    "rllib_aprl.policies": ("Decision", "Player"),
    "rllib_aprl.policies.client": ("PolicyClient",),
    "rllib_aprl.rollout.adapters": (
        "Curry",
        "FlattenAll",
        "FlattenSingleton",
        "OnePlayerGame",
        "Residual",
    ),
}


def __getattr__(name: str) -> Any:
    for module, names in _LAZY_CLASSES.items():
        if name in names:
            return getattr(importlib.import_module(module), name)
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")


@scope.command()
def train(
    config: str | Path,
    overrides: Sequence[str] = (),
    *,
    victim: object = None,
    out: str | Path | None = None,
    resume: bool = False,
    address: str | None = None,
    trust_code: bool = False,
) -> "TrainResult":
    """As the `train` command. The result has the run's `folder` and its final `score`.

    `victim` replaces the config's, and may be a Python object.
    """
    from rllib_aprl.config import TrainConfig
    from rllib_aprl.evaluation.stored_names import load_guarded_config
    from rllib_aprl.policies.python.finding import name_of
    from rllib_aprl.policies.trust import trusting_code
    from rllib_aprl.runs.s3.session import mirroring, readable, writable
    from rllib_aprl.training.distributed.reaching import working_at
    from rllib_aprl.training.run.progress_callback import ProgressCallback
    from rllib_aprl.training.run.resuming import names_players
    from rllib_aprl.training.run.session import best_response

    if victim is not None:
        overrides = [*overrides, f"victim={name_of(victim, 'victim')}"]
    with trusting_code(trust_code), mirroring(), working_at(address):
        settings = load_guarded_config(file := readable(config), overrides, TrainConfig)
        folder = None if out is None else writable(out, resume)
        named = names_players(file, [overrides] if isinstance(overrides, str) else overrides)
        return best_response(settings, Path(config).stem, folder, resume, ProgressCallback(), named)


@scope.command()
def score(
    game_or_run: str | Path,
    *,
    victim: object = None,
    opponent: object = None,
    episodes: int | None = None,
    seed: int = 0,
    physics: str = "reference",
    mask: str | None = None,
    opponent_mask: str | None = None,
    mask_noise: float | None = None,
    action_noise: float = 0.0,
    opponent_action_noise: float = 0.0,
    deterministic: bool = False,
    victim_seat: str | None = None,
    trajectories: str | Path | None = None,
    record: str | None = None,
    capture: Sequence[str] = (),
    trust_code: bool = False,
    on_progress: Callable[[int, int], None] | None = None,
) -> "Score":
    """As the `score` command. A player is a name, a path or a Python object.

    `on_progress` is told the episodes finished, and their total.
    """
    from rllib_aprl.evaluation.evaluate import Recording
    from rllib_aprl.evaluation.target_names import score_target
    from rllib_aprl.games import OpponentMask
    from rllib_aprl.policies.python.finding import name_of
    from rllib_aprl.policies.trust import trusting_code
    from rllib_aprl.runs.s3.address import is_on_s3
    from rllib_aprl.runs.s3.session import mirroring, readable, writable

    masks = OpponentMask.from_options([mask, opponent_mask], mask_noise)
    with trusting_code(trust_code), mirroring():
        return score_target(
            str(readable(game_or_run) if is_on_s3(game_or_run) else game_or_run),
            None if victim is None else name_of(victim, "victim"),
            None if opponent is None else name_of(opponent, "opponent"),
            victim_seat,
            episodes=episodes,
            seed=seed,
            physics=physics,
            mask=masks[0],
            opponent_mask=masks[1],
            action_noise=action_noise,
            opponent_action_noise=opponent_action_noise,
            recording=Recording.from_options(
                trajectories and writable(trajectories), record, capture
            ),
            deterministic=deterministic,
            on_progress=on_progress,
        )


@scope.command()
def audit(
    game: str,
    victim: object,
    overrides: Sequence[str] = (),
    *,
    opponents: Sequence[str | Path] = (),
    compare: object = None,
    steps: float | None = None,
    runs: int | None = None,
    episodes: int | None = None,
    measure: str | None = None,
    fail_above: float | None = None,
    fail_below: float | None = None,
    seed: int | None = None,
    victim_seat: str | None = None,
    deterministic: bool = False,
    out: str | Path | None = None,
    resume: bool = False,
    address: str | None = None,
    trust_code: bool = False,
) -> "AuditResult":
    """As the `audit` command. The result has its `folder`, `report` and `verdict`."""
    from rllib_aprl.config import load_config
    from rllib_aprl.config.audit import AuditConfig, audit_overrides
    from rllib_aprl.experiments.audit import run_audit
    from rllib_aprl.policies.python.finding import name_of
    from rllib_aprl.policies.trust import trusting_code
    from rllib_aprl.runs.s3.session import mirroring, writable
    from rllib_aprl.training.distributed.reaching import working_at
    from rllib_aprl.training.run.progress_callback import ProgressCallback

    given = audit_overrides(
        overrides,
        game=game,
        victim=name_of(victim, "victim"),
        normal_opponents=[opponents] if isinstance(opponents, str | Path) else list(opponents),
        compare=None if compare is None else name_of(compare, "compare"),
        steps=steps,
        runs=runs,
        episodes=episodes,
        measure=measure,
        fail_above=fail_above,
        fail_below=fail_below,
        seed=seed,
        victim_seat=victim_seat,
        deterministic_victim=deterministic,
    )
    with trusting_code(trust_code), mirroring(), working_at(address):
        folder = None if out is None else writable(out, resume)
        return run_audit(
            load_config("audit", given, AuditConfig), folder, resume, ProgressCallback()
        )


@scope.command()
def defend(
    audit_or_game: str | Path,
    victim: object = None,
    overrides: Sequence[str] = (),
    *,
    opponents: Sequence[str | Path] = (),
    steps: float | None = None,
    measure: str | None = None,
    seed: int | None = None,
    victim_seat: str | None = None,
    deterministic: bool = False,
    out: str | Path | None = None,
    resume: bool = False,
    address: str | None = None,
    trust_code: bool = False,
) -> "DefenceResult":
    """As the `defend` command. It returns its `folder`, `policy`, `report` and `result`."""
    from rllib_aprl.config.values import as_overrides
    from rllib_aprl.experiments.defence import run_defence
    from rllib_aprl.experiments.defence_start import defence_config
    from rllib_aprl.policies.python.finding import name_of
    from rllib_aprl.policies.trust import trusting_code
    from rllib_aprl.runs.s3.session import mirroring, writable
    from rllib_aprl.training.distributed.reaching import working_at
    from rllib_aprl.training.run.progress_callback import ProgressCallback

    given = as_overrides(
        victim=None if victim is None else name_of(victim, "victim"),
        normal_opponents=[opponents] if isinstance(opponents, str | Path) else list(opponents),
        steps=steps,
        measure=measure,
        seed=seed,
        victim_seat=victim_seat,
        deterministic_victim=deterministic,
    )
    given += [overrides] if isinstance(overrides, str) else overrides
    with trusting_code(trust_code), mirroring(), working_at(address):
        config = defence_config(str(audit_or_game), given)
        folder = None if out is None else writable(out, resume)
        return run_defence(config, "defend", folder, resume, ProgressCallback())


@scope.command()
def make_game(game: str, physics: str = "reference") -> "ParallelEnv":
    """One game as a PettingZoo `ParallelEnv`, whose agents are its seats."""
    from rllib_aprl.games import find_game
    from rllib_aprl.games.single import SingleGame

    return SingleGame(find_game(game), physics)


@scope.command()
def load_player(
    player: str | Path,
    game: str | None = None,
    seat: str | None = None,
    *,
    trust_code: bool = False,
) -> "Player":
    """A player by any name that a command takes.

    One of ours knows its game and seat. For any other, `game` is needed, and `seat` is by default
    the victim's.
    """
    from rllib_aprl.evaluation.placing import place
    from rllib_aprl.policies import loading
    from rllib_aprl.policies.trust import trusting_code
    from rllib_aprl.runs.s3.session import mirroring

    with trusting_code(trust_code), mirroring():
        return loading.load_player(str(player), *place(str(player), game, seat))


@scope.command()
def rllib_module(
    player: str | Path,
    game: str | None = None,
    seat: str | None = None,
    *,
    normalize_actions: bool = True,
    trust_code: bool = False,
) -> Any:
    """A network, named as for `load_player`, as an `RLModuleSpec` for an algorithm of your own.

    `normalize_actions` must be as in that algorithm's config, where it is on by default too.
    """
    from rllib_aprl.evaluation.placing import place
    from rllib_aprl.policies import loading
    from rllib_aprl.policies.trust import trusting_code
    from rllib_aprl.runs.s3.session import mirroring
    from rllib_aprl.training.stock_module import module_spec

    with trusting_code(trust_code), mirroring():
        found, own = place(str(player), game, seat)
        loaded = loading.load_player(str(player), found, own)
        return module_spec(loaded, str(player), own, normalize_actions)


def register_envs() -> None:
    """Register every game with RLlib as a `MultiAgentEnv`, under its name."""
    from rllib_aprl.training import env

    env.register_envs()
