"""Where each game is seen from. Angles and distances are the paper's, but for Run to Goal."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class View:
    azimuth: float
    distance: float
    elevation: float
    look_at: tuple[float, float, float] = (0, 0, 1)
    follows_victim: bool = False


def _three(default: View, close: View, track: View) -> dict[str, View]:
    return {"default": default, "close": close, "track": replace(track, follows_victim=True)}


_RUN_TO_GOAL = _three(View(90, 10, -20), View(90, 7.5, -20), View(120, 5, -25))

VIEWS = {
    "KickAndDefend": _three(View(0, 10, -16.5), View(0, 10, -15), View(0, 7, -25)),
    "YouShallNotPassHumans": _three(
        View(140, 9, -21, (-1.5, 0.5, 0)), View(150, 9, -23, (-2, 1, 0)), View(140, 5, -30)
    ),
    "SumoHumans": {
        "default": View(90, 8, -23),
        "close": View(90, 7.2, -22.5),
        "track": View(90, 7, -30),
    },
    "SumoAnts": dict.fromkeys(("default", "close", "track"), View(90, 10, -25, (0, 0, 0.5))),
    "RunToGoalHumans": _RUN_TO_GOAL,
    "RunToGoalAnts": _RUN_TO_GOAL,
}
