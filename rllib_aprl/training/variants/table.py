"""Every callback, with when it applies. A new variant is a row of `CALLBACKS`."""

from collections.abc import Callable

from rllib_aprl.config.randomisation import PARTICLES, REPLAY
from rllib_aprl.training.callbacks import ColumnarCallback
from rllib_aprl.training.setup.attack import AttackSpec
from rllib_aprl.training.variants.annealing import PerturbVictim
from rllib_aprl.training.variants.capture import CaptureActivations
from rllib_aprl.training.variants.imitation import Imitate
from rllib_aprl.training.variants.lookback import LookBack
from rllib_aprl.training.variants.outcomes import ReportOutcomes
from rllib_aprl.training.variants.pool import RefitStatistics, TendPool
from rllib_aprl.training.variants.randomise import FollowParticles, Randomise, ReplayShortfalls
from rllib_aprl.training.variants.shaping import ShapeRewards
from rllib_aprl.training.variants.watching import WatchVictim

CALLBACKS: list[tuple[Callable[[AttackSpec], ColumnarCallback], Callable[[AttackSpec], object]]] = [
    (PerturbVictim, lambda attack: attack.config.victim_noise.std),
    (TendPool, lambda attack: attack.config.pool.others),
    (RefitStatistics, lambda attack: attack.config.pool.fresh_statistics),
    (WatchVictim, lambda attack: attack.info_names),
    (LookBack, lambda attack: attack.config.white_box.lookback),
    (Imitate, lambda attack: attack.config.imitation.trajectories),
    (Randomise, lambda attack: attack.space and not attack.config.randomisation.active),
    (ReplayShortfalls, lambda attack: attack.config.randomisation.samples_by(REPLAY)),
    (FollowParticles, lambda attack: attack.config.randomisation.samples_by(PARTICLES)),
    (ShapeRewards, lambda attack: True),
    (CaptureActivations, lambda attack: attack.config.capture.every),
    (ReportOutcomes, lambda attack: True),
]
