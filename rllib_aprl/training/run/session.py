"""One run from start to score: its folder, its training and its final result."""

from dataclasses import dataclass, replace
from pathlib import Path

from rllib_aprl import executors
from rllib_aprl.config import TrainConfig
from rllib_aprl.evaluation import behaviour
from rllib_aprl.evaluation.run_scores import score_run
from rllib_aprl.evaluation.score import Score
from rllib_aprl.games.outside import is_outside
from rllib_aprl.policies.exported import export_policy, needs_copy
from rllib_aprl.policies.loading import PlayerSpec
from rllib_aprl.runs import RunFolder
from rllib_aprl.training.distributed.capacity import check_fits
from rllib_aprl.training.outside import open_to_simulators
from rllib_aprl.training.run import restoring, resuming
from rllib_aprl.training.run.progress_callback import ProgressCallback
from rllib_aprl.training.setup import cast
from rllib_aprl.training.setup.attack import Attack

# With fewer, a runner spends more on its players' forward passes than on physics.
_GAMES_PER_RUNNER = 8


@dataclass(frozen=True)
class TrainResult:
    folder: Path
    score: Score


def best_response(
    config: TrainConfig,
    name: str,
    out: Path | None,
    resume: bool,
    callback: ProgressCallback,
    players_named: bool = False,
    pause: int | None = None,
) -> TrainResult:
    """Trains an opponent by the config's method, within its steps, and scores it.

    Without `out`, a new run's folder is called after `name`. At a `pause`, it raises `Halt`.
    """
    if resume:
        config = cast.with_canonical_names(config)
        run = resuming.find_run(config, out)
        attack = _placed(resuming.continued_attack(run, config))
        if players_named:
            resuming.check_originals(run)
        out = run.path
    else:
        attack = _placed(Attack.prepare(config).with_start())
    with (
        RunFolder.opened(out, name, resume, attack.facts) as run,
        open_to_simulators(attack.config),
    ):
        if resume:
            start = resuming.starting_checkpoint(run, attack.config)
            attack = attack if start else attack.with_start()
            if start:
                restoring.read_state(start)  # so that it is refused before anything is written
            if not run.behaviour.exists():  # the first release recorded none
                behaviour.record(run, attack.config, attack.victim)
        else:
            start = None
            keep_players(attack, run)
        with run.working(attack.config, attack.facts):
            callback.claimed(run.path)
            shown = attack.config.model_copy(update={"steps": pause or attack.config.steps})
            executors.current().announce(attack.cores)
            callback.started(run.path, shown, start.steps if start else 0)
            # Imported late, so that bad input is refused without waiting for Ray to load.
            from rllib_aprl.training.run.loop import run_training

            run_training(replace(attack, pause=pause), run, start, callback.trained)
            score = score_run(run.path, cores=attack.cores, on_progress=callback.scored)
    return TrainResult(run.path, score)


def _placed(attack: Attack) -> Attack:
    """On a cluster, the sampling is spread over it, and this process only learns."""
    if not (cluster := executors.current()).is_cluster or is_outside(attack.game.name):
        return attack
    wanted = max(attack.config.parallel_games // _GAMES_PER_RUNNER, 1)
    runners = attack.runners or min(wanted, sum(cluster.nodes()))
    check_fits(0, runners, "This run")
    return replace(attack, reserved_runners=runners, grows=True)


def keep_players(attack: Attack, run: RunFolder) -> None:
    """The originals may move, or train on. What is code cannot be copied, and is recorded."""
    behaviour.record(run, attack.config, attack.victim)
    for role, (name, seat) in cast.roles(attack.config, attack.game).items():
        if needs_copy(attack.players[role], name):
            player, label = attack.players[role], PlayerSpec.parse(name).stored_label()
            export_policy(run.player(role), player, attack.game, seat, None, label)
