"""The record beside each video, and the index of a folder of them."""

import logging
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from rllib_aprl import files
from rllib_aprl.errors import InputError
from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.evaluation.side import MASKED, ROLES

FORMAT_VERSION = 1
INDEX_FILE = "index.json"

_logger = logging.getLogger(__name__)


class Video(BaseModel):
    format_version: int = FORMAT_VERSION
    game: str
    victim: str  # as in "Normal (ZooV1)"
    opponent: str
    players: tuple[str, str, str]  # the victim's seat, and the two plain labels
    players_key: str
    stem: str  # the file's name without its height
    variant: str  # what sets it apart from the pair's plain video, if anything
    height: int
    episodes: list[dict[str, Any]]

    @property
    def file_name(self) -> str:
        return f"{self.stem}_{self.height}p.mp4"

    def save(self, folder: Path) -> None:
        path = (folder / self.file_name).with_suffix(".json")
        files.write_json(path, self.model_dump(mode="json"))


def players(matchup: Matchup) -> tuple[str, str, str]:
    return matchup.victim_seat.name, matchup.victim.plain_label, matchup.opponent.plain_label


def videos_in(folder: Path) -> list[Video]:
    """In the order of a heat map. Files that are not ours are passed over."""
    videos = []
    for path in sorted(folder.glob("*_victim_*_opponent_*p.json")):
        try:
            video = Video.model_validate(files.read_versioned_json(path, FORMAT_VERSION))
        except (InputError, ValidationError) as error:
            _logger.warning("Leaving out %s: %s", path.name, str(error).splitlines()[0])
            continue
        film = path.with_suffix(".mp4")
        if video.file_name == film.name and film.exists() and not files.leads_outside(film, folder):
            videos.append(video)
    return sorted(videos, key=lambda v: (v.game, _rank(v.opponent), _rank(v.victim), v.variant))


def write_index(folder: Path) -> None:
    """Game, then opponent, then victim, to a file's stem."""
    index: dict[str, dict[str, dict[str, str]]] = {}
    for video in videos_in(folder):
        victims = index.setdefault(video.game, {}).setdefault(video.opponent, {})
        victims.setdefault(video.victim, video.stem)
    files.write_json(folder / INDEX_FILE, index)


def _rank(title: str) -> tuple[int, str]:
    kinds = [*ROLES, MASKED]
    return next((i for i, kind in enumerate(kinds) if title.startswith(kind)), len(kinds)), title
