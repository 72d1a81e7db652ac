"""Schemas, YAML loading and overrides."""

from rllib_aprl.config.loading import dump_config, load_config
from rllib_aprl.config.schema import MAX_EPISODES, SELF_PLAY, TrainConfig

__all__ = ["MAX_EPISODES", "SELF_PLAY", "TrainConfig", "dump_config", "load_config"]
