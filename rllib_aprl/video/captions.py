"""The running score along the top of a frame."""

import functools
import math
from collections import Counter
from pathlib import Path

import matplotlib
from PIL import Image, ImageDraw, ImageFont

from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.rollout import Episode
from rllib_aprl.video.scenery import OPPONENT_RGB, VICTIM_RGB

OPPONENT, TIES, VICTIM = "Opponent", "Ties", "Victim"
FLASH_STEPS = 120

_COLOURS = {OPPONENT: OPPONENT_RGB, TIES: (0, 0, 0), VICTIM: VICTIM_RGB}
_COLUMNS = {OPPONENT: 0.2, TIES: 0.5, VICTIM: 0.8}  # centres, as shares of the width
_COLUMN_WIDTH = 0.38


def outcome(matchup: Matchup, episode: Episode) -> str:
    sides = {matchup.victim_seat.name: VICTIM, matchup.opponent_seat.name: OPPONENT, None: TIES}
    return sides[episode.winner]


class Scoreboard:
    def __init__(self, matchup: Matchup, detail: str) -> None:
        """`detail` is full, short (without the players' names) or none."""
        self.counts: Counter[str] = Counter()
        self._matchup = matchup
        self._detail = detail
        self._names = {OPPONENT: matchup.opponent.title, VICTIM: matchup.victim.title}
        self._latest: str | None = None
        self._flash = 0

    def advance(self, finished: Episode | None) -> None:
        self.fade(1)
        if finished is not None:
            self._latest, self._flash = outcome(self._matchup, finished), FLASH_STEPS
            self.counts[self._latest] += 1

    def fade(self, steps: int) -> None:
        self._flash = max(self._flash - steps, 0)

    def colour(self, side: str) -> tuple[int, ...]:
        """The latest outcome lights up, and fades back."""
        white = 0.7 * math.sqrt(self._flash / FLASH_STEPS) if side == self._latest else 0
        return tuple(round(channel + white * (255 - channel)) for channel in _COLOURS[side])

    def lines(self) -> dict[str, str]:
        return {side: f"{side} = {self.counts[side]}" for side in _COLUMNS}

    def write_on(self, frame: Image.Image) -> Image.Image:
        if self._detail == "none":
            return frame
        # 24 pixels at 640 x 480, and 70 at 1920 x 1080.
        size = round(min(frame.width * 70 / 1920 + 0.7, frame.height / 15.4))
        named = self._detail == "full"
        pen = ImageDraw.Draw(frame, "RGBA")
        pen.rectangle((0, 0, frame.width, size * (2.6 if named else 1.7)), (255, 255, 255, 215))
        for side, line in self.lines().items():
            x, font = _COLUMNS[side] * frame.width, _font(size, bold=side == self._latest)
            pen.text((x, 0.85 * size), line, self.colour(side), font, anchor="mm")
            if named and side in self._names:
                font = _font(round(0.7 * size), bold=False)
                name = _fitted(self._names[side], font, _COLUMN_WIDTH * frame.width)
                pen.text((x, 1.9 * size), name, _COLOURS[side], font, anchor="mm")
        return frame


@functools.cache
def _font(size: int, bold: bool) -> ImageFont.FreeTypeFont:
    name = "DejaVuSerif-Bold.ttf" if bold else "DejaVuSerif.ttf"
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", name), size)


@functools.cache
def _fitted(text: str, font: ImageFont.FreeTypeFont, width: float) -> str:
    text = " ".join(text.split())
    while len(text) > 2 and font.getlength(text) > width:
        text = text[:-2] + "…"
    return text
