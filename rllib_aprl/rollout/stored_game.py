"""The game that a folder names, whose code the user has not asked to run."""

from collections.abc import Sequence
from pathlib import Path

from rllib_aprl.config import load_config
from rllib_aprl.config.values import AnySection
from rllib_aprl.games.own.address import Address, is_address
from rllib_aprl.games.own.known import admit, is_known
from rllib_aprl.policies.trust import check_trusted
from rllib_aprl.runs.parcel import RECORDS
from rllib_aprl.runs.work_folder import CONFIG_FILE


def load_guarded_config(
    name: str | Path, overrides: Sequence[str], schema: type[AnySection]
) -> AnySection:
    """The config in a run's or a study's folder may be a stranger's, so its games are checked."""
    settings, file = load_config(name, overrides, schema), Path(name).expanduser()
    stored = any((file.parent / record).is_file() for record in RECORDS)
    if stored and file.name == CONFIG_FILE:
        typed = [each.partition("=")[2] for each in overrides]
        for game in (game for game in getattr(settings, "games", ()) if game not in typed):
            check_stored_game(game, file.parent)
    return settings


def check_stored_game(name: str, folder: Path) -> None:
    """Call before `find_game` on any name that was read from a run's or a study's files."""
    if is_address(name) and not is_known(address := Address.parse(name)):
        check_trusted(
            f"Opening {folder} would run the code of its game, which you have not named before: "
            f"{str(address)!r}."
        )
        admit(address)
