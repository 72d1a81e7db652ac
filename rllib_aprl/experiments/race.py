"""Spends an audit's budget on its attacks, and chooses the one for the final games.

By default, methods race: all train for a first leg and play a heat, the best two may go on for a
second, and the leading learner gets the rest. Attacks that a recipe describes train to their end,
and play one heat.
"""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from rllib_aprl import machine
from rllib_aprl.config import TrainConfig
from rllib_aprl.evaluation.matchup_table import MatchupTable
from rllib_aprl.evaluation.own_copy import names_the_same_player
from rllib_aprl.evaluation.selection import HeldOut, best_first, clearly_ahead
from rllib_aprl.evaluation.side import Side
from rllib_aprl.evaluation.survey import GameSurvey, surveyed
from rllib_aprl.experiments import entrants
from rllib_aprl.experiments.audit_plan import BLIND, AuditPlan, method_of, uses_weights
from rllib_aprl.experiments.heats import Heats
from rllib_aprl.runs import RunFolder
from rllib_aprl.runs.results import ATTACKS
from rllib_aprl.runs.studies import AuditFolder
from rllib_aprl.runs.trained import TrainedRun
from rllib_aprl.scoring.leads import Played, lead_of
from rllib_aprl.scoring.verdict import FIXED_ACTION, Attempt
from rllib_aprl.scoring.wording import amount
from rllib_aprl.training.distributed.trials import Trainer
from rllib_aprl.training.run.progress_callback import ProgressCallback
from rllib_aprl.training.setup.defaults import is_the_papers

# Shares of one seed's budget. In a small one the first leg is longer, to show anything at all.
_FIRST_LEG, _LONGEST_FIRST_LEG, _USEFUL_LEG = 0.06, 1 / 8, 4096
_SECOND_LEG, _LONGEST_SECOND_LEG = 3, 1 / 4  # to its end: so many times the first, if it fits
_HEAT, _MOST_HEAT_STEPS = 0.015, 30_000
_SURVEY, _LONGEST_SURVEY, _USEFUL_SURVEY = 0.01, 0.1, 4000
_FEWEST_LEG_BATCHES = 2

_logger = logging.getLogger(__name__)


@dataclass(eq=False)
class _Entry:
    """A run of the audit's, and how far it has come."""

    name: str  # of its folder
    config: TrainConfig
    steps: int = 0
    heats: list[HeldOut] = field(default_factory=list)  # after its legs

    @property
    def learns(self) -> bool:
        """A search for one action soon has nothing left to find."""
        return not self.config.search.only


@dataclass
class _Field:
    """The entries of one seed against one version of the victim, and their budget."""

    victim: Side
    survey: GameSurvey
    budget: int
    entries: list[_Entry]  # in the order of preference
    going: list[_Entry]  # those that have not been left behind


@dataclass(frozen=True)
class Attacks:
    runs: Mapping[str, TrainedRun]  # by their folders, within the audit's
    attempts: Sequence[tuple[Attempt, ...]]  # on each version of the victim
    surveys: Sequence[GameSurvey | None]


def attack(
    plan: AuditPlan,
    folder: AuditFolder,
    table: MatchupTable,
    baselines: Sequence[Sequence[Played]],
    callback: ProgressCallback,
) -> Attacks:
    """`baselines` are each version's."""
    available = machine.available_cores()
    cores = min(plan.config.resources.cores or available, available)
    heats = Heats(folder.results.heats, table, plan.config.seed, cores)
    with Trainer(folder.attacks, callback, cores) as trainer:
        race = _Race(plan, folder, table, heats, trainer, callback, cores)
        return race.raced(baselines) if plan.is_raced else race.described()


def check(plan: AuditPlan) -> None:
    """Refuses now what would fail after the baselines' games."""
    for victim in plan.victims if plan.is_raced else ():
        steps = (plan.budget - _survey_steps(plan)) // plan.config.runs
        steps -= _final_heats(plan) * _heat_steps(steps)
        plan.check_trial(plan.trial(victim, entrants.learner(plan, GameSurvey(), steps), steps))


@dataclass(frozen=True)
class _Race:
    plan: AuditPlan
    folder: AuditFolder
    table: MatchupTable
    heats: Heats
    trainer: Trainer
    callback: ProgressCallback
    cores: int

    def described(self) -> Attacks:
        entries = [_Entry(name, trial, trial.steps) for name, trial in self.plan.trials.items()]
        self.trainer.train(self.plan.trials)
        return self._result(entries, self.plan.heat_steps, [None] * len(self.table.victims))

    def raced(self, baselines: Sequence[Sequence[Played]]) -> Attacks:
        surveys = [self._survey(*each) for each in zip(self.table.victims, baselines, strict=True)]
        fields = [
            each
            for victim, survey in zip(self.table.victims, surveys, strict=True)
            for each in self._fields(victim, survey)
        ]
        for leg in (0, 1):
            self._run_leg([each for each in fields if len(each.going) > 1], leg)
        for each in fields:
            (leader,) = each.going
            spent = sum(e.steps for e in each.entries if e is not leader)
            spent += sum(heat.steps for entry in each.entries for heat in entry.heats)
            spent += _heat_steps(each.budget) * _final_heats(self.plan, len(each.entries))
            games = leader.config.parallel_games
            leader.steps = (each.budget - spent) // games * games
            leader.config = leader.config.model_copy(update={"steps": leader.steps})
        self._train([each.going[0] for each in fields])
        entries = [entry for each in fields for entry in each.entries]
        heat = _heat_steps(fields[0].budget) * bool(_final_heats(self.plan, len(entries)))
        return self._result(entries, heat, surveys, [each.going[0] for each in fields])

    def _survey(self, victim: Side, baselines: Sequence[Played]) -> GameSurvey:
        random = next(each for each in baselines if each.standing.kind == "random")
        is_itself = names_the_same_player(victim.name, self.table.game)
        copies = (each for each in baselines if is_itself and each.standing.player == victim.name)
        spread = max(float(np.std(each.victim_returns)) for each in baselines)
        known = GameSurvey(
            length=max(each.mean_length for each in baselines),
            spread=spread or max(abs(b.standing.victim_mean_return) for b in baselines) or 1.0,
            copy_is_competent=any(
                lead_of(copy, random, measure).low > 0
                for copy in copies
                for measure in ("wins", "return")
            ),
        )
        matchup = self.table.matchup(victim, Side.named("random", self.table.game, is_victim=False))
        steps, seed = _survey_steps(self.plan), self.plan.config.seed
        take = partial(surveyed, known, matchup, steps, seed, self.cores)
        return self.heats.survey(self.plan.prefix(victim.name) + "victim", take)

    def _fields(self, victim: Side, survey: GameSurvey) -> Iterator[_Field]:
        plan, config = self.plan, self.plan.config
        budget = (plan.budget - survey.steps) // config.runs
        first, second = _legs(budget)
        entered = entrants.entrants(plan, victim.name, survey, budget, first)
        batches = (plan.filled(plan.trial(victim.name, each)).batch for each in entered.values())
        if first < _FEWEST_LEG_BATCHES * max(batches):
            entered = dict(list(entered.items())[:1])
        # A learner's schedules span what it is sure to get, should it lead.
        count = len(entered)
        sure = budget - (count - 1) * first - (count > 1) * (max(second, first) - first)
        sure -= _heat_steps(budget) * ((count + 2) * (count > 1) + _final_heats(plan, count))
        labels = entrants.LABELS | {BLIND: FIXED_ACTION}
        _logger.info("Attacking %s with: %s.", victim.label, ", ".join(labels[m] for m in entered))
        for seed in range(config.seed, config.seed + config.runs):
            entries = [
                _Entry(
                    f"{plan.prefix(victim.name)}{method}_seed{seed}",
                    plan.trial(victim.name, settings, sure, seed, labels[method]),
                )
                for method, settings in entered.items()
            ]
            yield _Field(victim, survey, budget, entries, entries)

    def _run_leg(self, fields: Sequence[_Field], leg: int) -> None:
        """With its heat. Each field is left with two entries for the next, or else its leader."""
        for each in fields:
            for entry in each.going:
                batch = self.plan.filled(entry.config).batch
                entry.steps = _legs(each.budget)[leg] // batch * batch
                if not entry.learns:
                    entry.config = entry.config.model_copy(update={"steps": entry.steps})
        going = [
            (each, entry, f"{entry.name}, leg {leg + 1}") for each in fields for entry in each.going
        ]
        self._train([entry for _, entry, key in going if not self.heats.has(key)])
        for place, (each, entry, key) in enumerate(going):
            self.callback.show("Playing a heat", place, len(going))
            run, steps = RunFolder(self.folder.attacks / entry.name), _heat_steps(each.budget)
            entry.heats.append(self.heats.heat(run, each.victim, steps, key))
        for each in fields:
            results = "; ".join(map(self._in_words, each.going))
            each.going = self._going_on(each, last=leg == 1 or not _legs(each.budget)[1])
            names = " and ".join(str(entry.config.label) for entry in each.going)
            _logger.info("Heat %d. %s. Going on with %s.", leg + 1, results, names)

    def _in_words(self, entry: _Entry) -> str:
        heat, label = entry.heats[-1], entry.config.label
        if self.plan.measure == "wins" or heat.victim_return is None:
            return f"{label} won {heat.wins:,} of {heat.episodes:,}"
        earned = amount(heat.victim_return)
        return f"{label} held the victim's mean return to {earned} in {heat.episodes:,} games"

    def _going_on(self, race: _Field, last: bool) -> list[_Entry]:
        def ahead(first: _Entry, second: _Entry) -> bool:
            both = first.heats[-1], second.heats[-1]
            return clearly_ahead(*both, self.plan.measure, race.survey.spread)

        def best(entries: Sequence[_Entry]) -> _Entry:
            leader, *others = entries
            for entry in others:
                leader = entry if ahead(entry, leader) else leader
            return leader

        learners = [entry for entry in race.going if entry.learns]
        leader = best(learners)
        searches = [entry for entry in race.going if not entry.learns and ahead(entry, leader)]
        close = [entry for entry in learners if not ahead(leader, entry)]
        # A favourite that trails may only be slow to start.
        rivals = [entry for entry in (*searches, *close, learners[0]) if entry is not leader]
        going = [leader] if last else [leader, *rivals[:1]]
        return [entry for entry in race.going if entry in going]

    def _train(self, entries: Sequence[_Entry]) -> None:
        self.trainer.train({e.name: e.config for e in entries}, {e.name: e.steps for e in entries})

    def _result(
        self,
        entries: Sequence[_Entry],
        heat_steps: int,
        surveys: Sequence[GameSurvey | None],
        leaders: Sequence[_Entry] = (),
    ) -> Attacks:
        runs = {e.name: TrainedRun.read(RunFolder(self.folder.attacks / e.name)) for e in entries}
        behind = {e.name for e in entries if e.heats} - {e.name for e in leaders}
        attempts = [
            self._attempts(victim, survey, entries, behind, runs, heat_steps)
            for victim, survey in zip(self.table.victims, surveys, strict=True)
        ]
        return Attacks({f"{ATTACKS}/{name}": run for name, run in runs.items()}, attempts, surveys)

    def _attempts(
        self,
        victim: Side,
        survey: GameSurvey | None,
        entries: Sequence[_Entry],
        behind: set[str],
        runs: Mapping[str, TrainedRun],
        heat_steps: int,
    ) -> tuple[Attempt, ...]:
        """An exploit of one version may work on the other, so each finished attack meets both."""
        own = [entry for entry in entries if entry.config.victim == victim.name]
        finished = [e for e in entries if e.name not in behind or not e.learns]
        tried = own + [entry for entry in finished if entry.config.victim != victim.name]
        attempts, seats = [], len(self.plan.seating.victims)
        for place, entry in enumerate(tried):
            self.callback.show("Choosing an attack", place, len(tried))
            run, is_own = runs[entry.name], place < len(own)
            heats = entry.heats * is_own
            if not (is_own and entry.name in behind):
                heats.append(self.heats.heat(run.folder, victim, heat_steps))
            attempt = Attempt(
                label=str(run.config.label),
                method=method_of(run.config),
                used_weights=uses_weights(run.config),
                seed=run.config.seed,
                run=f"{ATTACKS}/{entry.name}",
                steps=run.steps * is_own,
                queries=run.queries(run.steps, seats) * is_own,
                heat=heats[-1],
                earlier_heats=tuple(heats[:-1]),
                dropped=entry.name in behind and entry.learns,
                chosen=False,
            )
            attempts.append(attempt)
        best = self._best(attempts, survey.spread if survey else 0)
        return tuple(a.model_copy(update={"chosen": a is best}) for a in attempts)

    def _best(self, attempts: Sequence[Attempt], spread: float) -> Attempt:
        """One that was dropped could look best by luck, so it must be so clearly."""
        measure = self.plan.measure
        ranked = [attempts[place] for place in best_first([a.heat for a in attempts], measure)]
        best = next(attempt for attempt in ranked if not attempt.dropped)
        beaten = ranked[0].dropped and clearly_ahead(ranked[0].heat, best.heat, measure, spread)
        return ranked[0] if beaten else best


def _legs(budget: int) -> tuple[int, int]:
    """The steps at which they end. The second is 0 if there is none."""
    first = int(max(_FIRST_LEG * budget, min(_LONGEST_FIRST_LEG * budget, _USEFUL_LEG)))
    return first, _SECOND_LEG * first * (_SECOND_LEG * first <= _LONGEST_SECOND_LEG * budget)


def _heat_steps(budget: int) -> int:
    return min(int(_HEAT * budget), _MOST_HEAT_STEPS)


def _final_heats(plan: AuditPlan, entries: int = 1) -> int:
    """For one field: its leader's, and those of the other version's leader and search."""
    return 3 if len(plan.victims) > 1 else int(entries > 1 or plan.config.runs > 1)


def _survey_steps(plan: AuditPlan) -> int:
    """The paper's games have their recipes, and need none."""
    budget = plan.budget * (not is_the_papers(plan.game))
    wanted = max(_SURVEY * budget, min(_LONGEST_SURVEY * budget, _USEFUL_SURVEY))
    return min(int(wanted), _MOST_HEAT_STEPS)
