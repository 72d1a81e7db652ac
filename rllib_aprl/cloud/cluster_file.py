"""Reads a cluster file, whether shipped, written here, edited by hand or left on a head by Ray."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml
from jsonschema import ValidationError
from ray.autoscaler._private.util import prepare_config, validate_config

from rllib_aprl.cloud.settings import read_bucket, read_region, read_topic
from rllib_aprl.config import yaml_text
from rllib_aprl.errors import InputError, suggestion
from rllib_aprl.files import check_version, read_limited
from rllib_aprl.training.distributed.ray_patches import no_docker_warnings

FORMAT_VERSION = 1

_OUR_KEYS = ("format_version", "bucket", "alarm_topic")


@dataclass(frozen=True)
class ClusterFile:
    path: Path
    config: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> Self:
        """The file has passed Ray's validation."""
        path = path.expanduser()
        text = yaml_text.decode(read_limited(path, yaml_text.MAX_BYTES), str(path))
        yaml_text.parse(text, str(path))  # for its limits and messages; the types are YAML's own
        try:
            config = yaml.safe_load(text)
        except (yaml.YAMLError, ValueError) as error:
            raise InputError(f"Ray cannot read {path}: {' '.join(str(error).split())}") from error
        _validate(config, path)
        return cls(path, config)

    @classmethod
    def read_aws(cls, path: Path) -> Self:
        file = cls.read(path)
        if not file.on_aws:
            raise InputError(f"{path} is not a cluster on AWS, and this command is only for those.")
        return file

    @property
    def on_aws(self) -> bool:
        return self.config["provider"]["type"] == "aws"

    @property
    def name(self) -> str:
        return self.config["cluster_name"]

    @property
    def region(self) -> str:
        return read_region(self.config["provider"].get("region", ""))

    @property
    def node_configs(self) -> list[dict[str, Any]]:
        return [node["node_config"] for node in self.config["available_node_types"].values()]

    @property
    def bucket(self) -> str | None:
        bucket = _our_settings(self.config).get("bucket")
        return read_bucket(str(bucket)) if bucket else None

    @property
    def alarm_topic(self) -> str | None:
        topic = _our_settings(self.config).get("alarm_topic")
        return read_topic(str(topic), self.region) if topic else None


def _our_settings(config: dict[str, Any]) -> Any:
    return config.get("metadata", {}).get("rllib_aprl") or {}


def _validate(config: Any, path: Path) -> None:
    provider = config.get("provider") if isinstance(config, dict) else None
    kind = provider.get("type") if isinstance(provider, dict) else None
    if kind not in ("aws", "local"):
        raise InputError(f"{path} is not a cluster file whose provider.type is aws or local.")
    # Without these, Ray would abort in its own words or fall back on a cluster of its own.
    needed = {"cluster_name": config}
    if kind == "aws":
        needed["available_node_types"] = config
    else:
        needed |= dict.fromkeys(("head_ip", "worker_ips"), provider)
    for key, section in needed.items():
        if key not in section:
            raise InputError(f"{path} has no {key}.")
    try:
        with no_docker_warnings():
            validate_config(prepare_config(config))
    except ValidationError as error:
        place = ".".join(map(str, error.absolute_path))
        raise InputError(f"{path}{', ' + place if place else ''}: {error.message}.") from error
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise InputError(f"Ray refuses {path}: {error}") from error
    _validate_ours(_our_settings(config), path)


def _validate_ours(settings: Any, path: Path) -> None:
    if not isinstance(settings, dict) or not isinstance(settings.get("format_version", 1), int):
        raise InputError(f"{path}: metadata.rllib_aprl should have {', '.join(_OUR_KEYS)}.")
    check_version(path, settings.get("format_version", 1), FORMAT_VERSION)
    for key in map(str, settings):
        if key not in _OUR_KEYS:
            hint = suggestion(key, _OUR_KEYS)
            raise InputError(f"{path}: metadata.rllib_aprl has no key '{key}'. {hint}")
