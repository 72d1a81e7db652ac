"""What an evaluation is about, from the runs, folders and games that a user names."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from rllib_aprl import files, runs
from rllib_aprl.errors import InputError
from rllib_aprl.evaluation.cache import ScoreCache
from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.evaluation.matchup_table import MatchupTable, line_up
from rllib_aprl.evaluation.selection import rank_runs
from rllib_aprl.evaluation.side import Side
from rllib_aprl.evaluation.stored_names import check_stored
from rllib_aprl.evaluation.target_names import (
    RECORD_FILE,
    RUN_DEPTH,
    game_or_folder,
    names_a_folder,
)
from rllib_aprl.games import Game, Seating, find_game
from rllib_aprl.policies.loading import PlayerSpec
from rllib_aprl.runs.job_folder import RECORDS
from rllib_aprl.runs.results import study_hint
from rllib_aprl.runs.s3.address import addresses_for_paths, is_on_s3
from rllib_aprl.runs.s3.session import readable
from rllib_aprl.runs.studies import AuditFolder, DefenceFolder, SweepFolder
from rllib_aprl.runs.trained import TrainedRun, by_victim

FORMAT_VERSION = 1

_PLACES = "folders", "victims", "opponents", "normal"  # the entries that may lie on S3

_logger = logging.getLogger(__name__)


class Request(BaseModel):
    """What was named. It is kept with the results, so that their folder can stand for it."""

    model_config = ConfigDict(frozen=True)

    games: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()
    victims: tuple[str, ...] = ()
    opponents: tuple[str, ...] = ()
    normal: tuple[str, ...] = ()  # opponents that are no adversaries, though given by path
    victim_seat: str | None = None
    deterministic: bool = False  # the victims take their mean actions


@dataclass(frozen=True)
class Evaluation:
    results: runs.Results
    matchup_tables: tuple[MatchupTable, ...]
    unsaved: Request | None  # None if the folder already says what it is about
    held_out: ScoreCache | None = None  # with the scores that chose the best runs

    @property
    def victims(self) -> list[tuple[MatchupTable, Side]]:
        return [
            (matchup_table, victim)
            for matchup_table in self.matchup_tables
            for victim in matchup_table.victims
        ]

    @property
    def runs(self) -> list[TrainedRun]:
        run_groups = (
            run_group
            for matchup_table in self.matchup_tables
            for run_group in matchup_table.run_groups
        )
        return [run for run_group in run_groups for run in run_group.runs]

    @property
    def unmaskable_notes(self) -> list[str]:
        ours = (
            matchup_table.game
            for matchup_table in self.matchup_tables
            if not matchup_table.game.own
        )
        games = (game.name for game in ours if not game.shows_opponent)
        return [
            f"Masked victims are left out of {game}, because a player there sees no opponent."
            for game in dict.fromkeys(games)
        ]

    def matchups(self, every_opponent: bool) -> list[Matchup]:
        """Each victim against all the opponents, or only against its own adversary."""
        return [
            matchup_table.matchup(victim, opponent)
            for matchup_table, victim in self.victims
            for opponent in (
                matchup_table.opponents
                if every_opponent
                else matchup_table.opponents_of(victim)[:1]
            )
        ]

    def begin(self) -> None:
        """Call once the input has been checked, and before anything is written."""
        if self.unsaved is not None:
            save_request(self.results.path, self.unsaved)
        if self.held_out is not None:
            self.held_out.flush()

    def cache(self, accept_longer: bool = False, hold: bool = False) -> ScoreCache:
        """It keeps new scores with the results, and knows those of the runs too."""
        of_runs = (runs.Results(run.folder.path) for run in self.runs)
        return ScoreCache(self.results, *of_runs, accept_longer=accept_longer, hold=hold)


def save_request(folder: Path, request: Request) -> None:
    """Its folders, and players that begin with `./`, may be relative to `folder`."""
    record = {"format_version": FORMAT_VERSION, **request.model_dump()}
    for key in _PLACES:
        record[key] = [addresses_for_paths(name) for name in getattr(request, key)]
    files.write_json(folder / RECORD_FILE, record)


def find_evaluation(
    targets: Sequence[str],
    *,
    victims: Sequence[str] = (),
    opponents: Sequence[str] = (),
    victim_seat: str | None = None,
    out: Path | None = None,
) -> Evaluation:
    """Each target is a game, a run, a folder with runs in it, or an earlier evaluation's folder."""
    parts = [_request_for(target) for target in targets]
    request = Request(
        games=_merged(part.games for part in parts),
        folders=_merged(part.folders for part in parts),
        victims=_players(victims, _merged(part.victims for part in parts)),
        opponents=_players(opponents, _merged(part.opponents for part in parts)),
        normal=_merged(part.normal for part in parts),
        victim_seat=victim_seat or next(filter(None, (p.victim_seat for p in parts)), None),
        deterministic=any(part.deterministic for part in parts),
    )
    if victim_seat and not request.games:
        raise InputError("--victim-seat goes with a game. A run's victim keeps its own seat.")
    typed = {PlayerSpec.parse(name).text for name in victims}
    copies = _copies(targets, parts, [name for name in request.victims if name not in typed])
    groups = by_victim(_trained_runs(request.folders))
    tables = tuple(_matchup_tables(request, groups, copies))
    if out is None and len(targets) == 1 and names_a_folder(targets[0]):
        evaluation = Evaluation(runs.Results(Path(targets[0]).expanduser()), tables, None)
    else:
        _check_free(out := out or _default_folder(request, tables[0].game))
        evaluation = Evaluation(runs.Results(out), tables, request)
    return _with_best_runs(evaluation, request, groups, copies)


def study_evaluation(folder: Path, request: Request) -> Evaluation:
    """The request is saved too, so that the folder can go to `report`, `matrix` or `video`."""
    save_request(folder, request)
    request = _located(request, folder)
    copies = _copies([str(folder)], [request], request.victims)
    groups = by_victim(_trained_runs(request.folders))
    tables = tuple(_matchup_tables(request, groups, copies))
    return _with_best_runs(Evaluation(runs.Results(folder), tables, None), request, groups, copies)


def _request_for(target: str) -> Request:
    found, path = game_or_folder(target), Path(target).expanduser()
    if names_a_folder(target) and (record := path / RECORD_FILE).is_file():
        try:
            request = Request.model_validate(files.read_versioned_json(record, FORMAT_VERSION))
        except ValidationError as error:
            raise InputError(f"{record} is damaged. Name its games and runs again.") from error
        check_stored(request, path)
        for study in (AuditFolder(path), DefenceFolder(path), SweepFolder(path)):
            if study.begun:
                study.config()  # refuses an edit, which its results would not reflect
        return _located(request, path)
    if names_a_folder(target):
        return Request(folders=(str(path.resolve()),))
    if isinstance(found, Game):
        return Request(games=(found.name,))
    if not path.exists():
        raise InputError(f"There is no folder '{target}'.")
    raise InputError(
        f"{path} is not a run folder, and holds none.{study_hint(path)} For a checkpoint or "
        "an exported policy, name the game and give the path to --opponent or --victim."
    )


def _located(request: Request, folder: Path) -> Request:
    """With the local, absolute paths of what a folder's request names."""
    home = folder.resolve()
    places = {
        key: tuple(str(readable(n)) if is_on_s3(n) else n for n in getattr(request, key))
        for key in _PLACES
    }
    places["folders"] = tuple(str(home / name) for name in places["folders"])
    for key in ("victims", "opponents"):
        places[key] = tuple(str(home / n) if n.startswith("./") else n for n in places[key])
    return request.model_copy(update=places)


def _default_folder(request: Request, game: Game) -> Path:
    """The same request leads to the same folder, and so finds what it has already played."""
    stem = re.sub(r"\W+", "_", game.family)[:48] if re.search(r"[^\w-]", game.name) else game.name
    return runs.DEFAULT_PARENT / f"{stem}-{files.short_digest(request.model_dump())[:6]}"


def _with_best_runs(
    evaluation: Evaluation,
    request: Request,
    groups: Sequence[Sequence[TrainedRun]],
    copies: Mapping[str, str],
) -> Evaluation:
    """Episodes are played for this only once every name is known to be good."""
    wanted = {run.folder.path for run in evaluation.runs}
    if not (contests := [g for g in groups if len(g) > 1 and g[0].folder.path in wanted]):
        return evaluation
    _logger.info("Choosing the best of %d runs by held-out episodes.", sum(map(len, contests)))
    cache, ranked = evaluation.cache(hold=True), []
    for group in groups:
        in_order = sorted(group, key=lambda run: run.folder.path)
        places = rank_runs([r.folder for r in in_order], cache=cache) if group in contests else None
        ranked.append([in_order[place] for place in places] if places else group)
    tables = tuple(_matchup_tables(request, ranked, copies))
    return replace(evaluation, matchup_tables=tables, held_out=cache)


def _copies(
    targets: Sequence[str], parts: Sequence[Request], victims: Sequence[str]
) -> dict[str, str]:
    """Of the `victims` that a folder names, those for which a run's copy stands in.

    A study is about the victims that it began with. An evaluation is about the files that are at
    its paths now, as long as there are any.
    """
    copies = {}
    for target, part in zip(targets, parts, strict=True):
        folder = Path(target).expanduser()
        is_study = bool(part.victims) and any((folder / name).is_file() for name in RECORDS)
        wanted = {n for n in part.victims if n in victims and (is_study or not Path(n).exists())}
        places = [folder] if is_study else map(Path, part.folders)
        for run in (run for place in places if wanted for run in runs_in(place)):
            with suppress(InputError):  # whoever needs that run says why it cannot be used
                if (name := run.config().victim) in wanted and (copy := run.copy_of("victim")):
                    copies[str(name)] = copy
    return copies


def runs_in(folder: Path) -> list[runs.RunFolder]:
    return (
        [runs.RunFolder(folder)] if runs.is_run(folder) else runs.RunFolder.below(folder, RUN_DEPTH)
    )


def _matchup_tables(
    request: Request, run_groups: Sequence[Sequence[TrainedRun]], copies: Mapping[str, str]
) -> Iterator[MatchupTable]:
    groups = defaultdict(list)
    for group in run_groups:
        game = find_game(group[0].config.game)
        groups[game.name, Seating.of(game, group[0].config.victim_seat).victim.name].append(group)
    whole = [
        (name, Seating.of(find_game(name), request.victim_seat).victim.name)
        for name in request.games
    ]
    for name, seat in dict.fromkeys([*whole, *groups]):
        game = find_game(name)
        matchup_table = line_up(
            game,
            game.seat(seat),
            groups[name, seat],
            whole_game=(name, seat) in whole,
            victims=request.victims,
            opponents=request.opponents,
            normal=request.normal,
            deterministic=request.deterministic,
            copies=copies,
        )
        if not matchup_table.victims:
            raise InputError(f"{name} has no zoo players. Name a victim with --victim.")
        yield matchup_table


def _trained_runs(folders: Sequence[str]) -> Iterator[TrainedRun]:
    """A run that was named must be usable. Among many, one that is not is passed over."""
    seen = set()
    for folder in map(Path, folders):
        named = runs.is_run(folder)
        usable, refusals = 0, []
        for run in runs_in(folder):
            try:
                run.newest_policy()
                trained = TrainedRun.read(run)
                check_stored(trained.config, run.path)
                find_game(trained.config.game).check_has_victim()
            except InputError as error:
                if named:
                    raise
                refusals.append(error)
                continue
            usable += 1
            if run.path.resolve() not in seen:
                seen.add(run.path.resolve())
                yield trained
        if not usable:
            reason = refusals[0] if refusals else "Check the path."
            raise InputError(f"{folder} holds no run that attacked a victim. {reason}")
        for refusal in refusals:
            _logger.warning("Leaving out a run: %s", refusal)


def _merged(groups: Iterator[tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for group in groups for name in group))


def _players(names: Sequence[str], earlier: tuple[str, ...]) -> tuple[str, ...]:
    """`names` replace the `earlier` request's, and may be the labels of its players.

    Paths become absolute. Anything else may be another label, and stays as it is.
    """
    known = {PlayerSpec.parse(n).label().lower(): n for n in reversed(earlier)}
    found = (
        PlayerSpec.parse(n).text
        if Path(n).expanduser().exists()
        else known.get(n.strip().lower(), n)
        for n in names
    )
    return tuple(found) or earlier


def _check_free(out: Path) -> None:
    if out.exists() and not (out / RECORD_FILE).is_file() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} holds something other than an evaluation. Choose another --out.")
