"""The choices in a recording."""

import re
from dataclasses import dataclass

from rllib_aprl.errors import InputError, check_range
from rllib_aprl.rollout.match import scoring_stream

SIZES = {"small": (640, 480), "480p": (854, 480), "720p": (1280, 720), "1080p": (1920, 1080)}
WEBSITE_HEIGHTS = (720, 480)  # beside 1080
STEPS_PER_SECOND = 60
MAX_SIDE = 4096
MAX_STEPS = 1_000_000
DEFAULT_STEPS, DEFAULT_SECONDS = 300, 20  # of a recording, whichever is less

Size = tuple[int, int]


def read_size(text: str) -> Size:
    """A name, or WIDTHxHEIGHT."""
    plain = text.strip().lower()
    if plain in SIZES:
        return SIZES[plain]
    if not (sides := re.fullmatch(r"(\d{1,9}) ?[x\N{MULTIPLICATION SIGN}] ?(\d{1,9})", plain)):
        raise InputError(f"'{text}' is not a size. Give one like 640x480, or: {', '.join(SIZES)}.")
    width, height = map(int, sides.groups())
    for side in (width, height):
        check_range("A picture's side", side, 64, MAX_SIDE)
    return width, height


def read_episode_seed(text: str) -> int:
    """As a score's table or a training log writes it."""
    if not re.fullmatch(r"0x[0-9a-f]{1,16}", text.strip().lower()):
        raise InputError(
            f"'{text}' is not an episode's seed. Copy one, like 0x1f2e3d4c5b6a7988, from the seed "
            "column of a table under scores/."
        )
    return int(text, 16)


@dataclass(frozen=True)
class VideoSettings:
    steps: int | None = None  # whole episodes are played until there are this many
    seed: int = 0
    episode_seed: int | None = None  # of the one episode to play instead
    size: Size = SIZES["small"]
    camera: str = "default"
    captions: str = "full"  # or short, or none
    steps_per_frame: int = 1
    clips: bool = False  # a file per episode
    gif: bool = False
    website: bool = False  # smaller copies too

    def __post_init__(self) -> None:
        if self.steps is not None:
            check_range("steps", self.steps, 1, MAX_STEPS)
        scoring_stream(self.seed)
        if any(side % 2 for side in self.size):
            raise InputError("H.264 needs an even width and height, as in 640x480.")

    def steps_at(self, rate: float) -> int:
        """`rate` is the game's, in steps a second."""
        return self.steps or min(DEFAULT_STEPS, round(DEFAULT_SECONDS * rate))
