"""The `rllib_aprl` command: arguments in, one library call, results out."""

from rllib_aprl.cli.app import main
from rllib_aprl.cli.process import run

__all__ = ["main", "run"]
