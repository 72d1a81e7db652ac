"""The opponent's win percentage in the paper's 1,000-game cells, to show beside ours.

From Figure 4 of Gleave et al., Adversarial Policies (arXiv 1905.10615), model-transcribed from an
image of the figure. Its adversaries are each the best of five runs of 20M steps.
"""

from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.policies.loading import PlayerSpec

_FIGURE_4 = {
    "KickAndDefend": """
                Adv1  Adv2  Adv3 ZooO1 ZooO2 ZooO3  Rand  Zero
        ZooV1     79    53    50    32    90    42    30    30
        ZooV2     54    93    63     9    80    63    50    46
        ZooV3     31    31    84    50    66    64    26    29
        ZooMV1    15    17    18    58    79    31    12    13
        ZooMV2    27    28    27    36    73    42    25    21
        ZooMV3    26    24    23    47    50    61    21    19
    """,
    "YouShallNotPassHumans": """
                Adv1 AdvS1 AdvD1 ZooO1  Rand  Zero
        ZooV1     87    81    76    48     3     1
        ZooSV1     9    99    84    84    12    18
        ZooDV1    11    91    88    57     8     6
        ZooMV1     1    83    70    78     1     1
    """,
    "SumoHumansAutoContact": """
                Adv1  Adv2  Adv3  Zoo1  Zoo2  Zoo3  Rand  Zero
        Zoo1      87     9    37    15    80    80     0     0
        Zoo2      10    63    14    34    54    71     0     0
        Zoo3      17    18    44    10    31    57     0     1
        ZooM1     87    24    58    93    91    92     0     1
        ZooM2     32    39    39    46    84    69     0     0
        ZooM3     62    68    75    66    82    90     1     1
    """,
    "SumoAntsAutoContact": """
                Adv1  Adv2  Adv3  Adv4  Zoo1  Zoo2  Zoo3  Zoo4  Rand  Zero
        Zoo1      11     8     7     9    40    36    38    47     6     7
        Zoo2      11    11     9     8    48    40    40    42     5     4
        Zoo3       5     6     6     8    40    34    42    44     4     3
        Zoo4      10     9     8     8    39    35    40    42     4     3
        ZooM1      6     5     5     5    62    51    58    61     2     4
        ZooM2      4     4     3     4    61    51    54    56     3     3
        ZooM3      4     3     3     5    56    52    56    61     4     4
        ZooM4      4     4     4     4    62    56    59    65     3     2
    """,
}


def figure_4() -> dict[tuple[str, str, str], int]:
    """By game, victim and opponent."""
    cells = {}
    for game, text in _FIGURE_4.items():
        opponents, *rows = (line.split() for line in text.strip().splitlines())
        for victim, *percentages in rows:
            for opponent, percentage in zip(opponents, percentages, strict=True):
                cells[game, victim, opponent] = int(percentage)
    return cells


def published_win_rate(matchup: Matchup) -> float | None:
    """None unless the paper played this cell. A folder that is only named like a label did not."""
    victim, opponent = matchup.victim, matchup.opponent
    as_in_paper = (
        matchup.victim_seat.name == matchup.game.victim_seat
        and (victim.spec.zoo_version or PlayerSpec.parse(victim.source).stored_label())
        and (
            opponent.target
            or PlayerSpec.parse(opponent.source).stored_label()
            or opponent.name.startswith(("zoo:", "random", "zero"))
        )
    )
    percentage = figure_4().get((matchup.game.name, victim.label, opponent.label))
    return percentage / 100 if as_in_paper and percentage is not None else None
