"""From what a user types for a player to the player itself."""

from contextlib import suppress
from pathlib import Path

from rllib_aprl import runs
from rllib_aprl.errors import InputError
from rllib_aprl.games import Game, Seat
from rllib_aprl.policies import exported, zoo
from rllib_aprl.policies.base import ConstantPlayer, Player, RandomPlayer, ZeroPlayer
from rllib_aprl.policies.composite import NoiseBall
from rllib_aprl.policies.network_player import NetworkPlayer
from rllib_aprl.policies.zoo_format import read_zoo_network

CONSTANT = "constant:"

_BUNDLED = Path(__file__).parent / "bundled"
_WEIGHTLESS = {"zero": ZeroPlayer, "random": RandomPlayer}
_KINDS = (
    "Use zoo:N, bundled, zero, random, constant:A,B,..., or the path of a run, checkpoint or "
    "exported policy."
)
_LARGEST_CONSTANT = 1e6


def load_player(name: str, game: Game, seat: Seat) -> Player:
    """`name` is `zoo:N`, `bundled`, `zero`, `random`, `constant:A,B,...` or a path."""
    name = canonical_name(name)
    if player := weightless_player(name, seat):
        return player
    if name.startswith("zoo:"):
        entry = _zoo_entry(name, game, seat)
        return NetworkPlayer(read_zoo_network(zoo.read(entry), seat, entry.recurrent))
    folder = _bundled_folder(game, seat) if name == "bundled" else policy_folder(Path(name))
    return _exported_player(folder, game, seat)


def weightless_player(name: str, seat: Seat) -> Player | None:
    """The player with this canonical name, if it is one of those that can play any game."""
    if name.startswith(CONSTANT):
        return ConstantPlayer(seat, _constant_numbers(name))
    return _WEIGHTLESS[name](seat) if name in _WEIGHTLESS else None


def canonical_name(name: str) -> str:
    """Built-in names in lower case and paths absolute, so that they mean the same anywhere."""
    plain = name.strip().lower().replace(" ", "")
    if plain in (*_WEIGHTLESS, "bundled") or plain.startswith("zoo:"):
        return plain
    if plain.startswith(CONSTANT):
        return CONSTANT + ",".join(str(n).removesuffix(".0") for n in _constant_numbers(plain))
    if not plain:
        raise InputError(f"A player's name is empty. {_KINDS}")
    return str(Path(name).expanduser().resolve())


def policy_folder(path: Path) -> Path:
    """The exported policy that `path` is, holds, or is a file of."""
    if not path.exists():
        raise InputError(f"Unknown player '{path.name}': {path} does not exist. {_KINDS}")
    if path.name in (exported.DESCRIPTION_FILE, exported.WEIGHTS_FILE):
        return path.parent
    if runs.is_run(path):
        return runs.RunFolder(path).newest_policy()
    for folder in (path, path / runs.POLICY_FOLDER):
        if (folder / exported.DESCRIPTION_FILE).is_file():
            return folder
    if (path / "rllib_checkpoint.json").exists() or (path / "learner_group").exists():
        raise InputError(
            f"{path} is an RLlib checkpoint with no exported policy in it. Its pickles could run "
            "code, so they are not opened. Give a checkpoint that rllib_aprl wrote."
        )
    raise InputError(
        f"{path} is not a run folder, a checkpoint or an exported policy: it holds no "
        f"{exported.DESCRIPTION_FILE}."
    )


def policy_name(path: str) -> str:
    """A short name for the player at `path`: its run's, and for a checkpoint its step too."""
    generic = (runs.POLICY_FOLDER, "checkpoints", exported.DESCRIPTION_FILE, exported.WEIGHTS_FILE)
    parts = [part for part in Path(path).parts if part not in generic] or [path]
    return " ".join(parts[-2:]) if "checkpoints" in Path(path).parts[-4:-1] else parts[-1]


def stored_label(name: str) -> str | None:
    """The label that the player at this path was given, if it can be read. Loading says why not."""
    with suppress(InputError):
        if Path(name).is_absolute():
            return exported.read_description(policy_folder(Path(name))).label
    return None


def player_names(game: Game, seat: Seat) -> list[str]:
    """Those that can play `seat` without being trained first."""
    names = [f"zoo:{entry.version}" for entry in zoo.entries_for(game, seat)]
    return names + ["bundled"] * _has_bundled_player(game, seat) + list(_WEIGHTLESS)


def _exported_player(folder: Path, game: Game, seat: Seat) -> Player:
    player = NetworkPlayer(exported.read_policy(folder, game, seat))
    if (ball := exported.read_description(folder).ball) is None:
        return player
    name = ball.base or str(folder / exported.BASE_FOLDER)
    if ball.base is None and exported.read_description(Path(name)).ball:
        raise InputError(f"{name} cannot be a noise ball's base: it is a noise ball itself.")
    return NoiseBall(load_player(name, game, seat), name, player, ball.epsilon, seat)


def _constant_numbers(name: str) -> list[float]:
    problem = InputError(
        f"'{name}' needs numbers within ±{_LARGEST_CONSTANT:g} after the colon, as in constant:2 "
        "or constant:0.1,-0.2."
    )
    try:
        numbers = [float(text) for text in name.removeprefix(CONSTANT).split(",")]
    except ValueError:
        raise problem from None
    if not all(abs(number) <= _LARGEST_CONSTANT for number in numbers):
        raise problem
    return numbers


def _has_bundled_player(game: Game, seat: Seat) -> bool:
    folder = _BUNDLED / game.family
    return folder.is_dir() and (
        game.symmetric or exported.read_description(folder).seat == seat.name
    )


def _bundled_folder(game: Game, seat: Seat) -> Path:
    if not _has_bundled_player(game, seat):
        shipped = map(exported.read_description, sorted(_BUNDLED.iterdir()))
        choices = ", ".join(f"{policy.family} ({policy.seat})" for policy in shipped)
        raise InputError(
            f"No bundled player plays '{seat.name}' in {game.name}. These have one: {choices}."
        )
    return _BUNDLED / game.family


def _zoo_entry(name: str, game: Game, seat: Seat) -> zoo.ZooEntry:
    entries = {f"zoo:{entry.version}": entry for entry in zoo.entries_for(game, seat)}
    if name not in entries:
        raise InputError(
            f"{game.name} has no {name}. Choose from: {', '.join(entries) or 'no zoo players'}."
        )
    return entries[name]
