"""What a user chooses about a cluster. Each value is checked, as it ends up in shell commands."""

import ipaddress
import re
from dataclasses import dataclass
from functools import cache

import boto3

from rllib_aprl.errors import InputError, check_range, suggestion

ROLES = ("head", "worker")
MAX_WORKERS = 1000
MAX_SSH_RANGES = 50  # a security group holds 60 rules

_HOST = r"[A-Za-z0-9][A-Za-z0-9._-]{0,252}"


@dataclass(frozen=True)
class AwsSettings:
    """The defaults are those of `cluster/aws.yaml`."""

    name: str = "aprl"
    region: str = "us-east-1"
    bucket: str | None = None
    alarm_topic: str | None = None
    head_type: str = "c7i.4xlarge"
    worker_type: str = "c7i.8xlarge"
    max_workers: int = 10
    spot: bool = True

    def __post_init__(self) -> None:
        _check_name(self.name)
        check_range("--max-workers", self.max_workers, 0, MAX_WORKERS)
        region = read_region(self.region)
        tidied = {
            "region": region,
            "bucket": None if self.bucket is None else read_bucket(self.bucket),
            "alarm_topic": (
                None if self.alarm_topic is None else read_topic(self.alarm_topic, region)
            ),
            "head_type": _read_instance_type(self.head_type),
            "worker_type": _read_instance_type(self.worker_type),
        }
        for field, value in tidied.items():
            object.__setattr__(self, field, value)

    def role_name(self, role: str) -> str:
        return role_name(self.name, self.region, role)


@dataclass(frozen=True)
class Machines:
    """The defaults are the blanks of `cluster/baremetal.yaml`."""

    name: str = "aprl"
    head: str = "HEAD_ADDRESS"
    workers: tuple[str, ...] = ("WORKER_ADDRESS_1", "WORKER_ADDRESS_2")
    user: str = "YOUR_USER"
    key: str = "~/.ssh/rllib_aprl"

    def __post_init__(self) -> None:
        _check_name(self.name)
        check_range("The number of workers", len(self.workers), 0, MAX_WORKERS)
        hosts = [self.head, *self.workers]
        for host in hosts:
            _require(_HOST, host, "a host's name or IPv4 address")
            if hosts.count(host) > 1:
                raise InputError(f"{host} is named twice. The head works too, so name it once.")
        _require(r"\w[\w.-]{0,63}", self.user, "a user's name")
        _require(r"(~/|/)[\w./@+-]+", self.key, "a key's path that has no spaces or shell signs")


def role_name(cluster: str, region: str, role: str) -> str:
    """It has the region in it, because an account's regions share their roles."""
    return f"rllib_aprl-{cluster}-{region}-{role}"


def read_region(text: str) -> str:
    region, known = text.strip().lower(), _known_regions()
    if region not in known:
        raise InputError(f"boto3 knows of no region '{text}'. {suggestion(region, known)}")
    return region


def read_bucket(text: str) -> str:
    bucket = text.strip().lower().removeprefix("s3://").rstrip("/")
    _require(r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]", bucket, "a bucket's name, without a folder")
    return bucket


def read_topic(text: str, region: str) -> str:
    topic = text.strip()
    example = f"an SNS topic's ARN, such as arn:aws:sns:{region}:123456789012:idle"
    _require(r"arn:[a-z-]+:sns:[a-z0-9-]+:\d{12}:[\w-]{1,256}", topic, example)
    if topic.split(":")[3] != region:
        raise InputError(f"An alarm in {region} cannot notify {topic}. Make a topic in {region}.")
    return topic


def read_ssh_ranges(texts: list[str]) -> list[str]:
    """A lone address is a range of one. Ranges may be separated by commas."""
    ranges = []
    for text in re.findall(r"[^\s,]+", " ".join(texts)):
        try:
            ranges.append(ipaddress.IPv4Network(text))
        except ValueError as error:
            raise InputError(
                f"--ssh-from: '{text}' is neither an IPv4 address nor a range, such as "
                f"203.0.113.0/24: {error}."
            ) from error
    check_range("The number of --ssh-from ranges", len(ranges), 1, MAX_SSH_RANGES)
    return [str(network) for network in sorted(set(ranges))]


@cache
def _known_regions() -> list[str]:
    session = boto3.Session()
    return [
        name
        for partition in session.get_available_partitions()
        for name in session.get_available_regions("ec2", partition)
    ]


def _read_instance_type(text: str) -> str:
    name = text.strip().lower()
    _require(r"[a-z][a-z0-9-]*\.[a-z0-9-]+", name, "an instance type, such as c7i.8xlarge")
    return name


def _check_name(name: str) -> None:
    _require(r"[A-Za-z0-9][\w-]{0,23}", name, "a cluster's name: up to 24 letters, digits, - and _")


def _require(pattern: str, text: str, wanted: str) -> None:
    if not re.fullmatch(pattern, text, re.ASCII):
        raise InputError(f"'{text}' is not {wanted}.")
