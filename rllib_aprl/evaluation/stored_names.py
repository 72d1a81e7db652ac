"""The games, servers and files that a folder names, though the user has not."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel

from rllib_aprl import files, known
from rllib_aprl.config import load_config
from rllib_aprl.config.values import AnySection
from rllib_aprl.errors import InputError
from rllib_aprl.games.registry import needs_trust
from rllib_aprl.policies.connection import ADDRESS, canonical_address
from rllib_aprl.policies.trust import check_trusted, code_is_trusted
from rllib_aprl.policies.wire import TOKEN_VARIABLE
from rllib_aprl.runs.job_folder import CONFIG_FILE, RECORDS


def load_guarded_config(
    name: str | Path, overrides: Sequence[str], schema: type[AnySection]
) -> AnySection:
    """The config in a run's or a study's folder may be a stranger's, so its names are checked."""
    settings = load_config(name, overrides, schema)
    if is_stored_config(name):
        typed = [each.partition("=")[2] for each in overrides]
        typed += [url for each in typed for url in re.findall(r"https?://[^\s,'\"}]*[\w/]", each)]
        check_stored(settings, Path(name).expanduser().parent, typed)
    return settings


def is_stored_config(name: str | Path) -> bool:
    file = Path(name).expanduser()
    return file.name == CONFIG_FILE and any((file.parent / each).is_file() for each in RECORDS)


def check_stored(settings: BaseModel, folder: Path, typed: Collection[str] = ()) -> None:
    """Call on a config or a request that was read from `folder`, before using any name in it.

    The user gave those that are `typed`. Every text is looked at, so no key can be overlooked.
    """
    for game in getattr(settings, "games", ()):
        if game not in typed:
            check_stored_game(game, folder)
    for text in texts_in(settings.model_dump(exclude={"label"})):
        if re.fullmatch(ADDRESS, text.strip(), re.I | re.S) and text not in typed:
            _check_stored_server(canonical_address(text), folder)


def check_stored_game(name: str, folder: Path) -> None:
    if (whole := needs_trust(name)) and not known.is_known("game", whole):
        check_trusted(
            f"Opening {folder} would run the code of its game, or read a file that it names, and "
            f"you have not named that game before: {whole!r}."
        )
        known.admit("game", whole)


def check_links(folder: Path) -> None:
    """Call before going on with a job, which appends to its logs and prunes its checkpoints."""
    for link in (path for path in folder.rglob("*") if path.is_symlink()):
        if files.leads_outside(link, folder):
            check_trusted(f"Resuming {folder} could write through {link}, a link that leaves it.")


def texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)


def _check_stored_server(address: str, folder: Path) -> None:
    if not known.is_known("server", address) and not code_is_trusted():
        raise InputError(
            f"Opening {folder} would send observations, and any {TOKEN_VARIABLE}, to a server that "
            f"you have not named before: {address!r}. Name it once as a player, as in `score GAME "
            "--victim ADDRESS --opponent zero`; or, if you trust the folder's author, add "
            "--trust-code (in Python, trust_code=True)."
        )
    known.admit("server", address)
