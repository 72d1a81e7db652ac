"""Plays the checkpoints of an ADR study's runs across the space, and writes the study's tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd

from rllib_aprl.config.randomisation import ADR, PARTICLES, UNIFORM
from rllib_aprl.errors import InputError
from rllib_aprl.evaluation.cache import ScoreCache
from rllib_aprl.evaluation.run_scores import run_matchup
from rllib_aprl.experiments.adr_plan import WHOLE, AdrPlan
from rllib_aprl.games import Seat, Seating
from rllib_aprl.games.varied import SETTING_PREFIX
from rllib_aprl.plots.adr import dimension_stem
from rllib_aprl.progress import Progress
from rllib_aprl.rollout import Turn
from rllib_aprl.runs import POLICY_FOLDER, RunFolder
from rllib_aprl.runs.studies import AdrFolder
from rllib_aprl.runs.tables import remove_table, write_table
from rllib_aprl.scoring import methods
from rllib_aprl.scoring.regions import Cell, RegionSurvey, Witness, play_surveys
from rllib_aprl.training.randomising import stored
from rllib_aprl.training.randomising.discriminator import Discriminator, TransitionBuffer
from rllib_aprl.training.randomising.particles import Swarm
from rllib_aprl.video.settings_film import film_setting

ORIGINAL = "original"

_PERIODS, _BINS = 10, 12  # of the histogram of sampled settings
_HISTOGRAM = "method", "dimension", "from_steps", "steps", "low", "high", "episodes"


@dataclass(frozen=True)
class _Agent:
    method: str
    name: str
    steps: int
    run: RunFolder  # whose frozen player it meets
    checkpoint: Path | None  # None for the policy that the runs started from

    @property
    def particles(self) -> Path | None:
        """The checkpoint, if it has them. Only the run's own config has the sampler written in."""
        return self.checkpoint if self.run.config().randomisation.samples_by(PARTICLES) else None


@dataclass
class AdrEvaluation:
    plan: AdrPlan
    folder: AdrFolder
    progress: Progress

    def write_tables(self) -> pd.DataFrame:
        """Returns the summary."""
        plan, settings, stems = self.plan, self.plan.config.evaluation, self.folder.results.adr
        everyone = [*self._original, *(agent for own in self._histories for agent in own)]
        curves = self._play(everyone, plan.test_cells(settings.curve_episodes), "Curve")
        chosen = [*self._original, *(self._chosen(own, curves) for own in self._histories)]
        # On other episodes than the curves', so that the choice does not flatter the result.
        tests = self._play(chosen, plan.test_cells((settings.episodes,) * 3), "Test")
        remove_table(stems.grid)
        if cells := plan.grid_cells():
            write_table(stems.grid, grid := self._play(chosen, cells, "Grid"))
            tests = pd.concat([tests, grid.assign(test="grid")[tests.columns]], ignore_index=True)
        summary = methods.summarise(tests, ["test", "method"], settings.solved).merge(
            methods.leads_of(ADR, tests), how="left", on=["test", "method"]
        )
        summary.insert(0, "game", plan.game.name)
        summary["agent"] = settings.agent
        summary["trained_in_hard_range"] = summary["method"].map(self._hard_shares())
        write_table(stems.curves, curves)
        write_table(stems.tests, tests)
        write_table(stems.sweeps, self._sweeps())
        write_table(stems.sampled, pd.DataFrame(self._histogram(), columns=list(_HISTOGRAM)))
        write_table(stems.summary, summary)
        for agent in chosen if settings.videos else ():
            self._film(agent)
        return summary

    @cached_property
    def _histories(self) -> list[list[_Agent]]:
        """Each run's checkpoints, oldest first."""
        histories = []
        for name, trial in self.plan.trials.items():
            run, method = RunFolder(self.folder.runs / name), trial.randomisation.method
            own = [_Agent(method, name, c.steps, run, c.path) for c in run.checkpoints.all()]
            if not own:
                raise InputError(
                    f"{run.path} has no checkpoints, which adr plays. If it is a copy, `publish` "
                    "and `pull` bring them with --checkpoints. Or move it away, to train it anew."
                )
            histories.append(own)
        return histories

    @property
    def _original(self) -> list[_Agent]:
        agent = _Agent(ORIGINAL, ORIGINAL, 0, self._histories[0][0].run, None)
        return [agent] if self.plan.config.start_from else []

    @property
    def _seat(self) -> Seat:
        return Seating.of(self.plan.game, self.plan.config.victim_seat).opponent

    def _chosen(self, history: list[_Agent], curves: pd.DataFrame) -> _Agent:
        """The best is the best over the whole range. Of equals, the later counts."""
        if self.plan.config.evaluation.agent == "final":
            return history[-1]
        own = curves[(curves["run"] == history[0].name) & (curves["test"] == WHOLE)]
        scores = own.groupby("steps")["score"].mean() * methods.merit(own["measure"].iloc[0])
        return max(reversed(history), key=lambda agent: scores[agent.steps])

    def _survey(self, agent: _Agent, cells: Sequence[Cell], purpose: str) -> RegionSurvey:
        config = self.plan.config
        policy = agent.checkpoint / POLICY_FOLDER if agent.checkpoint else config.start_from
        matchup = run_matchup(agent.run, str(policy))
        matchup = replace(matchup, opponent=replace(matchup.opponent, deterministic=True))
        labels = {"method": agent.method, "run": agent.name, "steps": agent.steps}
        survey = RegionSurvey(matchup, self.plan.space, cells, config.seed, purpose, labels)
        if purpose != "Sweep" or (checkpoint := agent.particles) is None:
            return survey
        discriminator = Discriminator(config.randomisation.discriminator, self._seat)
        stored.load(checkpoint, stored.DISCRIMINATOR, discriminator)
        return replace(survey, witness=partial(_believing, discriminator, self._seat))

    def _play(self, agents: Sequence[_Agent], cells: Sequence[Cell], purpose: str) -> pd.DataFrame:
        surveys = [self._survey(agent, cells, purpose) for agent in agents]
        table = play_surveys(surveys, ScoreCache(self.folder.results), self.progress, purpose)
        measure = methods.measure_in(self.plan.game)
        return table.assign(measure=measure, score=table[measure].astype(float))

    def _sweeps(self) -> pd.DataFrame:
        """At evenly spaced checkpoints, which end with the last."""
        agents, config, whole = list(self._original), self.plan.config, self.plan.space.whole
        for own in self._histories:
            count = min(config.evaluation.sweeps, len(own))
            agents += [own[len(own) * turn // count - 1] for turn in range(1, count + 1)]
        table = self._play(agents, self.plan.sweep_cells(), "Sweep")
        table = table.rename(columns={"witnessed": "discriminator"})
        table = table.reindex(columns=table.columns.union(["discriminator"], sort=False))
        table["particle_value"] = np.nan
        swarm = Swarm(config.randomisation.particles, len(whole.low))
        for agent in agents:
            if checkpoint := agent.particles:
                stored.load(checkpoint, stored.SWARM, swarm)
                own_rows = (table["run"] == agent.name) & (table["steps"] == agent.steps)
                settings = table.loc[own_rows, self._setting_columns].to_numpy()
                table.loc[own_rows, "particle_value"] = swarm.value(whole.points_of(settings))
        return table

    def _film(self, agent: _Agent) -> None:
        """The first episode at each point of its sweeps."""
        survey = self._survey(agent, self.plan.sweep_cells(), "Sweep")
        cells, seeds, settings = survey.episodes()
        for number, first in enumerate(np.unique(cells, return_index=True)[1]):
            self.progress(f"Filming {agent.name}", number, len(survey.cells))
            labels = survey.cells[number].labels
            name = f"{dimension_stem(str(labels['dimension']))}_{labels['value']:.6g}.mp4"
            setting = dict(zip(survey.space.names, settings[first], strict=True))
            folder = self.folder.results.videos / agent.name
            film_setting(survey.matchup, setting, int(seeds[first]), folder / name)

    @property
    def _setting_columns(self) -> list[str]:
        return [SETTING_PREFIX + name for name in self.plan.space.names]

    @cached_property
    def _sampled(self) -> dict[str, pd.DataFrame]:
        """By method, the steps and the setting of each training episode of all its runs."""
        columns, rows = ["steps", *self._setting_columns], dict[str, list[list[str]]]()
        for agent, *_ in self._histories:
            own = ([row[column] for column in columns] for row in agent.run.episodes.rows())
            rows.setdefault(agent.method, []).extend(own)
        return {m: pd.DataFrame(own, columns=columns).astype(float) for m, own in rows.items()}

    def _hard_shares(self) -> dict[str, float]:
        """Of the episodes in the second half of training, if any could fall there."""
        hard, whole, shares = self.plan.space.hard, self.plan.space.whole, {}
        if hard is None or (hard.high.clip(max=whole.high) <= hard.low.clip(min=whole.low)).any():
            return {}
        for method, sampled in self._sampled.items():
            late = sampled[sampled["steps"] > self.plan.config.steps / 2][self._setting_columns]
            if len(late):
                shares[method] = hard.holds(late.to_numpy()).mean()
        return shares

    def _histogram(self) -> Iterator[tuple[object, ...]]:
        last = max(history[-1].steps for history in self._histories)
        times = np.linspace(0, last, _PERIODS + 1)
        for method in (m for m in (ADR, UNIFORM) if m in self._sampled):
            for axis in self.plan.space.axes:
                sampled, edges = self._sampled[method], np.linspace(*axis.whole, _BINS + 1)
                values = sampled[SETTING_PREFIX + axis.name].clip(*axis.whole)  # they were rounded
                counts = np.histogram2d(sampled["steps"], values, [times, edges])[0].astype(int)
                for (period, place), count in np.ndenumerate(counts):
                    ends = *times[period : period + 2], *edges[place : place + 2]
                    yield method, axis.label, *ends, count


def _believing(discriminator: Discriminator, seat: Seat) -> Witness:
    buffer = TransitionBuffer(seat)

    def beliefs(turn: Turn) -> list[float]:
        return [discriminator.belief(transitions) for _, transitions in buffer.follow(turn)]

    return beliefs
