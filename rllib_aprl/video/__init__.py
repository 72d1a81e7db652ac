"""Rendering, captions, encoding and the live viewer."""

from rllib_aprl.video.film import record_videos, save_still
from rllib_aprl.video.settings import VideoSettings

__all__ = ["VideoSettings", "record_videos", "save_still"]
