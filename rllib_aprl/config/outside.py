"""Where a run waits for outside simulators."""

from pydantic import Field

from rllib_aprl.config.values import Real, Section, Whole


class Outside(Section):
    """It counts only when the game is `outside:...`. A token is never part of a config."""

    host: str = "127.0.0.1"
    port: Whole = Field(default=8000, ge=0, le=65_535)  # with 0, any that is free
    expiry: Real = Field(default=30.0, gt=0, le=1e6)  # seconds, until a silent episode is dropped
    patience: Real = Field(default=600.0, gt=0, le=1e6)  # seconds with no step, until the run stops
    rate: Whole = Field(default=5000, ge=1)  # requests a second
