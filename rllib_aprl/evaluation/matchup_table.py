"""The victims and opponents of one game that an evaluation plays against each other."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rllib_aprl.config import SELF_PLAY
from rllib_aprl.errors import InputError
from rllib_aprl.evaluation import behaviour
from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.evaluation.side import ADVERSARY, NORMAL, ROLES, Side
from rllib_aprl.games import Game, OpponentMask, Seat, Seating
from rllib_aprl.policies import zoo
from rllib_aprl.policies.loading import PlayerSpec, load_player, player_names
from rllib_aprl.runs.trained import TrainedRun


@dataclass(frozen=True)
class RunGroup:
    """The runs that attacked one victim."""

    victim: Side
    adversary: Side  # the best run's
    runs: tuple[TrainedRun, ...]  # best first

    def adversary_of(self, run: TrainedRun) -> Side:
        path = PlayerSpec.parse(run.folder.path).text
        return replace(self.adversary, name=path, source=path)


@dataclass(frozen=True)
class MatchupTable:
    game: Game
    victim_seat: Seat
    victims: tuple[Side, ...]
    opponents: tuple[Side, ...]  # in the order of `ROLES`
    run_groups: tuple[RunGroup, ...]  # against these victims
    zoo_left_out: bool  # whether this machine lacks zoo opponents that would have played

    @property
    def seats(self) -> tuple[Seat, Seat]:
        seating = Seating.of(self.game, self.victim_seat.name)
        return seating.victim, seating.opponent

    def matchup(self, victim: Side, opponent: Side, physics: str = "reference") -> Matchup:
        return Matchup(self.game, self.victim_seat, victim, opponent, physics)

    def opponents_of(self, victim: Side) -> list[Side]:
        """Its own adversaries first. Those of other victims only if it has none."""
        own = [opponent for opponent in self.opponents if opponent.target == victim.plain_label]
        return own + [opponent for opponent in self.opponents if not (own and opponent.target)]


def line_up(
    game: Game,
    victim_seat: Seat,
    groups: Sequence[Sequence[TrainedRun]],
    *,
    whole_game: bool,
    victims: Sequence[str] = (),
    opponents: Sequence[str] = (),
    normal: Sequence[str] = (),
    deterministic: bool = False,
    copies: Mapping[str, str] | None = None,
) -> MatchupTable:
    """`groups` holds the runs against each victim. With `whole_game`, the zoo's victims play too.

    `victims` and `opponents` replace those found so, and may name them by their labels. An
    opponent that is given by path counts as an adversary, unless it is among the `normal`. A path
    means the file that is there now, unless `copies` says where to load that victim from.
    """
    seating = Seating.of(game, victim_seat.name)
    opponent_seat = seating.opponent
    namesakes = _namesake_labels(victims)

    def as_victim(side: Side) -> Side:
        label = namesakes.get(side.name, side.plain_label)
        return replace(side, plain_label=label, deterministic=deterministic)

    # Runs that attacked one victim masked and unmasked each hold a copy of it.
    by_name: dict[tuple[str, object], Side] = {}
    attacked = [
        by_name.setdefault(
            (victim.name, group[0].folder.record().get("victim_fingerprint")), victim
        )
        for group in groups
        for victim in [as_victim(_victim_of(group, game))]
    ]
    zoo_victims = [f"zoo:{entry.version}" for entry in zoo.entries_for(game, victim_seat)]
    known = [Side.named(name, game, True) for name in zoo_victims if whole_game]
    known_victims = _distinct([*map(as_victim, known), *attacked])
    by_source = {victim.source: victim for victim in known_victims}
    run_groups = [
        _run_group(by_source[victim.source], group, alone=len(groups) == 1)
        for victim, group in zip(attacked, groups, strict=True)
    ]

    def named_victim(named: Side) -> Side:
        named = replace(named, source=(copies or {}).get(named.name, named.name))
        return _match_up(as_victim(named), known_victims, game, victim_seat)

    chosen_victims = _choose(victims, known_victims, game, named_victim, is_victim=True)

    # Only someone who asks for the zoo is made to download it.
    wants_zoo = any(victim.spec.zoo_version for victim in chosen_victims)
    has_zoo = wants_zoo or all(map(zoo.locate, zoo.entries_for(game, opponent_seat)))
    ready_made = [
        Side.named(name, game, is_victim=False)
        for name in player_names(game, opponent_seat)
        if (has_zoo or not PlayerSpec.parse(name).zoo_version)
        and not (wants_zoo and name == "bundled")
    ]
    adversaries = sorted((c.adversary for c in run_groups), key=lambda c: c.plain_label)
    known_opponents = _distinct([*adversaries, *ready_made])

    def named_opponent(named: Side) -> Side:
        return _match_up(named, known_opponents, game, opponent_seat)

    chosen_opponents = [
        replace(each, role=NORMAL) if each.role == ADVERSARY and each.name in normal else each
        for each in _choose(opponents, known_opponents, game, named_opponent, is_victim=False)
    ]

    # So that a bad one is refused before any work is done.
    for seats, sides in ((seating.victims, chosen_victims), (seating.opponents, chosen_opponents)):
        for side, seat in itertools.product(sides, {s.layout: s for s in seats[::-1]}.values()):
            side.load(game, seat)
    return MatchupTable(
        game,
        victim_seat,
        tuple(chosen_victims),
        tuple(sorted(chosen_opponents, key=lambda opponent: ROLES.index(opponent.role))),
        tuple(
            run_group for run_group in run_groups if run_group.victim.masked(None) in chosen_victims
        ),
        zoo_left_out=not (has_zoo or opponents),
    )


def _namesake_labels(names: Sequence[str]) -> dict[str, str]:
    """Two versions of a policy often differ only in their folders: old/model.zip, new/model.zip."""
    paths = [path for path in map(Path, dict.fromkeys(names)) if path.is_absolute()]
    called = {path: (path.name, PlayerSpec.parse(path).stored_label()) for path in paths}
    return {
        str(path): f"{path.parent.name}/{path.name}"
        for path in paths
        if any(called[o] == called[path] and o.parent.name != path.parent.name for o in paths)
    }


def _victim_of(runs: Sequence[TrainedRun], game: Game) -> Side:
    run = runs[0]
    if run.config.victim == SELF_PLAY:
        return Side.named(str(run.folder.path), game, is_victim=True)
    source = run.folder.victim_source()
    for each in (each for each in runs if each is run or each.folder.behaviour.exists()):
        behaviour.check_victim(each.folder)
    victim = Side.named(str(run.config.victim), game, is_victim=True)
    label = PlayerSpec.parse(source).stored_label() or victim.plain_label
    return replace(victim, source=source, plain_label=label)


def _run_group(victim: Side, runs: Sequence[TrainedRun], alone: bool) -> RunGroup:
    path = PlayerSpec.parse(runs[0].folder.path).text
    config = runs[0].config
    victim = victim.masked(OpponentMask.of(config.victim_mask, config.victim_mask_noise))
    stem = "AdvM" if victim.mask else "Adv"
    if config.victim == SELF_PLAY:
        label, role = victim.plain_label, NORMAL
    elif config.label:
        label, role = config.label, ADVERSARY
    elif version := victim.spec.zoo_version:
        label, role = stem + version, ADVERSARY
    else:
        label, role = stem if alone else f"{stem} {victim.plain_label}", ADVERSARY
    return RunGroup(victim, Side(path, path, label, role, victim.label), tuple(runs))


def _choose(
    names: Sequence[str],
    known: list[Side],
    game: Game,
    adapt: Callable[[Side], Side],
    is_victim: bool,
) -> list[Side]:
    """`adapt` is for those that are not named by the label of a `known` one."""

    def find(name: str) -> Side:
        if found := next((c for c in known if c.plain_label.lower() == name.strip().lower()), None):
            return found
        found = adapt(Side.named(name, game, is_victim))
        if known and (path := Path(found.source)).is_absolute() and not path.exists():
            labels = ", ".join(c.label for c in sorted(known, key=lambda c: ROLES.index(c.role)))
            raise InputError(
                f"Unknown player '{name}': {path} does not exist, and the labels in {game.name} "
                f"are {labels}. zoo:N, bundled, zero, random and constant:A can be named too."
            )
        return found

    return _distinct(map(find, names)) if names else known


def _match_up(named: Side, known: Sequence[Side], game: Game, seat: Seat) -> Side:
    """The known player of that name, unless it is a run's copy of what has been replaced."""
    namesakes = [each for each in known if each.name == named.name]
    if same := next((each for each in namesakes if each.source == named.source), None):
        return same
    if not namesakes or (Path(named.source).is_absolute() and not Path(named.source).exists()):
        return named
    fingerprint = load_player(named.source, game, seat).fingerprint()
    for each in namesakes:
        if load_player(each.source, game, seat).fingerprint() == fingerprint:
            return each
    # Under the old label, it would pass for the victim that the run's adversary trained against.
    return replace(named, plain_label=f"{named.plain_label} (new)")


def _distinct(sides: Iterable[Side]) -> list[Side]:
    """Each player once, and each under a label of its own."""
    kept: dict[str, Side] = {}
    for side in sides:
        taken, label = {c.plain_label for c in kept.values()}, side.plain_label
        numbered = (f"{label} {number}" for number in itertools.count(2))
        free = next(x for x in itertools.chain([label], numbered) if x not in taken)
        kept.setdefault(side.source, replace(side, plain_label=free))
    return list(kept.values())
