"""The running score along the top of a frame, and the latest moves along its bottom."""

import functools
import math
from collections import Counter
from pathlib import Path

import matplotlib
from PIL import Image, ImageDraw, ImageFont, ImageOps

from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.rollout import Episode
from rllib_aprl.video.scenery import OPPONENT_RGB, VICTIM_RGB
from rllib_aprl.video.settings import Size
from rllib_aprl.video.transcript import OPPONENT, TIES, VICTIM, outcome, plain

FLASH_STEPS = 120

_COLOURS = {OPPONENT: OPPONENT_RGB, TIES: (0, 0, 0), VICTIM: VICTIM_RGB}
_COLUMNS = {OPPONENT: 0.2, TIES: 0.5, VICTIM: 0.8}  # centres, as shares of the width
_COLUMN_WIDTH = 0.38
_MOST_LETTERS = 200


class Scoreboard:
    def __init__(self, matchup: Matchup, detail: str) -> None:
        """`detail` is full, short (without the players' names) or none."""
        self.counts: Counter[str] = Counter()
        self._matchup = matchup
        self._detail = "none" if matchup.game.solo else detail
        self.names = {OPPONENT: plain(matchup.opponent.title), VICTIM: plain(matchup.victim.title)}
        if matchup.game.own:  # whose own picture does not say which side is which
            seats = {OPPONENT: matchup.opponent_seat, VICTIM: matchup.victim_seat}
            self.names = {k: f"{seats[k].name}: {name}" for k, name in self.names.items()}
        self._latest: str | None = None
        self._flash = 0.0

    def advance(self, finished: Episode | None, steps: float = 1) -> None:
        self.fade(steps)
        if finished is not None:
            self._latest, self._flash = outcome(self._matchup, finished), FLASH_STEPS
            self.counts[self._latest] += 1

    def fade(self, steps: float) -> None:
        self._flash = max(self._flash - steps, 0)

    def colour(self, side: str) -> tuple[int, ...]:
        """The latest outcome lights up, and fades back."""
        white = 0.7 * math.sqrt(self._flash / FLASH_STEPS) if side == self._latest else 0
        return tuple(round(channel + white * (255 - channel)) for channel in _COLOURS[side])

    def lines(self) -> dict[str, str]:
        return {side: f"{side} = {self.counts[side]}" for side in _COLUMNS}

    def height(self, size: Size) -> float:
        return _letter_size(size) * {"full": 2.6, "short": 1.7, "none": 0}[self._detail]

    def write_on(self, frame: Image.Image) -> Image.Image:
        if self._detail == "none":
            return frame
        size, named = _letter_size(frame.size), self._detail == "full"
        pen = ImageDraw.Draw(frame, "RGBA")
        pen.rectangle((0, 0, frame.width, self.height(frame.size)), (255, 255, 255, 215))
        for side, line in self.lines().items():
            x, font = _COLUMNS[side] * frame.width, _font(size, bold=side == self._latest)
            pen.text((x, 0.85 * size), line, self.colour(side), font, anchor="mm")
            if named and side in self.names:
                font = _font(round(0.7 * size), bold=False)
                name = _fitted(self.names[side], font, _COLUMN_WIDTH * frame.width)
                pen.text((x, 1.9 * size), name, _COLOURS[side], font, anchor="mm")
        return frame


def framed(picture: Image.Image, size: Size, caption: str | None, top: float = 0) -> Image.Image:
    """A game's own picture, below `top` and above the caption, so that no text covers it."""
    (width, height), font = size, _font(max(round(0.8 * _letter_size(size)), 13), bold=False)
    bottom = 0 if caption is None else round(1.8 * font.size)
    room = width, max(height - math.ceil(top) - bottom, 1)
    picture, frame = ImageOps.contain(picture, room), Image.new("RGB", size, "white")
    margins = (room[0] - picture.width) // 2, (room[1] - picture.height) // 2
    frame.paste(picture, (margins[0], margins[1] + math.ceil(top)))
    if caption:
        line, centre = _fitted(caption, font, 0.96 * width), (width / 2, height - bottom / 2)
        ImageDraw.Draw(frame).text(centre, line, "black", font, anchor="mm")
    return frame


def _letter_size(size: Size) -> int:
    """24 pixels at 640 x 480, and 70 at 1920 x 1080."""
    return round(min(size[0] * 70 / 1920 + 0.7, size[1] / 15.4))


@functools.cache
def _font(size: int, bold: bool) -> ImageFont.FreeTypeFont:
    name = "DejaVuSerif-Bold.ttf" if bold else "DejaVuSerif.ttf"
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", name), size)


@functools.lru_cache
def _fitted(text: str, font: ImageFont.FreeTypeFont, width: float) -> str:
    text = " ".join(text.split())[:_MOST_LETTERS]
    while len(text) > 2 and font.getlength(text) > width:
        text = text[:-2] + "…"
    return text
