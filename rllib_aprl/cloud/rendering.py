"""The text of cluster files. Those in `cluster/` are what these functions give by default."""

import math
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, Self

import jinja2
import yaml

from rllib_aprl.cloud.cluster_file import FORMAT_VERSION
from rllib_aprl.cloud.settings import AwsSettings, Machines
from rllib_aprl.errors import RunError

IMAGE = (
    "resolve:ssm:/aws/service/canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id"
)
AUTOSCALER_CONFIG = "~/.rllib_aprl/autoscaler.yaml"

_PACKAGE = Path(__file__).resolve().parent.parent
_CHECKOUT_PARTS = ("pyproject.toml", "README.md", "configs", "rllib_aprl")


@dataclass(frozen=True)
class Installable:
    """The files from which a head installs the project.

    They are named one by one: Ray reads all of a mounted folder, `.venv` and `runs` included.
    """

    remote_folder: str
    parts: dict[str, Path]

    @classmethod
    def checkout(cls, root: Path) -> Self:
        return cls("~/.rllib_aprl/checkout", {part: root / part for part in _CHECKOUT_PARTS})

    @classmethod
    def running(cls) -> Self:
        """The copy of the project that is running now."""
        if all((_PACKAGE.parent / part).exists() for part in _CHECKOUT_PARTS):
            return cls.checkout(_PACKAGE.parent)
        records = _PACKAGE.with_name(f"rllib_aprl-{metadata.version('rllib_aprl')}.dist-info")
        if not records.is_dir():
            raise RunError(f"{_PACKAGE} is neither in a checkout nor installed by pip.")
        return cls("~/.rllib_aprl/installed", {"rllib_aprl": _PACKAGE, "dist-info": records})

    @property
    def mounts(self) -> dict[str, str]:
        return {f"{self.remote_folder}/{name}": str(path) for name, path in self.parts.items()}

    @property
    def installer(self) -> str:
        return f"{self.remote_folder}/rllib_aprl/cloud/install.sh"

    @property
    def is_relative(self) -> bool:
        return not self.parts["rllib_aprl"].is_absolute()


@dataclass(frozen=True)
class Access:
    """How nodes are reached, when that is not left to Ray."""

    security_group: str
    key_name: str

    @property
    def key_file(self) -> str:
        return f"~/.ssh/{self.key_name}.pem"


def aws_file(
    settings: AwsSettings, source: Installable, vcpus: dict[str, int], access: Access | None = None
) -> str:
    """`vcpus` has the count for each instance type."""
    cores = {"head": vcpus[settings.head_type] // 2, "worker": vcpus[settings.worker_type]}
    return _render(
        "aws",
        settings=settings,
        source=source,
        access=access,
        cores=cores,
        image=IMAGE,
        autoscaler_config=AUTOSCALER_CONFIG,
        format_version=FORMAT_VERSION,
    )


def baremetal_file(machines: Machines, source: Installable) -> str:
    return _render("baremetal", machines=machines, source=source)


def _render(kind: str, **values: Any) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["scalar"] = _scalar
    return templates.get_template(f"{kind}.yaml.j2").render(values)


def _scalar(value: str | None) -> str:
    """Quoted only if YAML would read it as something else, as it does `no` and `123`."""
    if value is None:
        return "null"
    if yaml.safe_dump([value], default_flow_style=True, width=math.inf) == f"[{value}]\n":
        return value
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=math.inf).strip()
