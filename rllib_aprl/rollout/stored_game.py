"""The game that a folder names, whose code the user has not asked to run."""

from pathlib import Path

from rllib_aprl.games.own.address import Address, is_address
from rllib_aprl.games.own.known import admit, is_known
from rllib_aprl.policies.trust import check_trusted


def check_stored_game(name: str, folder: Path) -> None:
    """Call before `find_game` on any name that was read from a run's or a study's files."""
    if is_address(name) and not is_known(address := Address.parse(name)):
        check_trusted(
            f"Opening {folder} would run the code of its game, which you have not named before: "
            f"{str(address)!r}."
        )
        admit(address)
