"""Writes a cluster file of the user's own, after checking all that it will name."""

import logging
from dataclasses import dataclass
from ipaddress import IPv4Network
from pathlib import Path
from typing import Any, Self

from rllib_aprl.cloud import checks, provisioning
from rllib_aprl.cloud.account import Account
from rllib_aprl.cloud.permissions import policies
from rllib_aprl.cloud.rendering import IMAGE, Access, Installable, aws_file, baremetal_file
from rllib_aprl.cloud.settings import AwsSettings, Machines, read_ssh_ranges
from rllib_aprl.errors import InputError
from rllib_aprl.files import file_aside, write_bytes

_LOCAL_NETWORKS = [
    IPv4Network(each) for each in ("10.0.0.0/8", "127.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")
]

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class AwsPlan:
    """A cluster that has passed every check. Making one changes nothing in the account."""

    account: Account
    settings: AwsSettings
    source: Installable
    ssh_ranges: list[str]
    vpc: str
    vcpus: dict[str, int]

    @classmethod
    def checked(cls, settings: AwsSettings, ssh_from: list[str], vpc: str | None) -> Self:
        ssh_ranges, source = read_ssh_ranges(ssh_from), Installable.running()
        if "0.0.0.0/0" in ssh_ranges:
            _log.warning("--ssh-from 0.0.0.0/0 opens SSH to every address.")
        for each in ssh_ranges:
            if any(map(IPv4Network(each).subnet_of, _LOCAL_NETWORKS)):
                _log.warning(f"--ssh-from {each} is private: AWS sees only your public address.")
        account = Account(settings.region)
        _log.info(f"Working in {account.region} as {account.caller}.")
        image = checks.find_image(account, IMAGE)
        types = (settings.head_type, settings.worker_type)
        vcpus = {name: checks.count_vcpus(account, name, image) for name in types}
        if settings.bucket:
            checks.check_bucket(account, settings.bucket)
        if settings.alarm_topic:
            checks.check_topic(account, settings.alarm_topic)
        return cls(
            account, settings, source, ssh_ranges, provisioning.find_network(account, vpc), vcpus
        )

    def preview(self) -> dict[str, Any]:
        """What `write` would make, for an administrator to read."""
        unmade = Access(security_group="SECURITY_GROUP", key_name="KEY_PAIR")
        by_role = policies(self.account, self.settings, unmade)
        return {
            "security_group": {"vpc": self.vpc, "ssh_from": self.ssh_ranges},
            "roles": {self.settings.role_name(role): policy for role, policy in by_role.items()},
        }

    def write(self, out: Path) -> None:
        account, name = self.account, self.settings.name
        with file_aside(out) as aside:
            aside.touch()  # a folder that cannot be written to shows before the account changes
            access = Access(
                provisioning.put_security_group(account, name, self.vpc, self.ssh_ranges),
                provisioning.put_key_pair(account),
            )
            for role, policy in policies(account, self.settings, access).items():
                provisioning.put_role(account, name, role, policy)
            if self.settings.spot:
                provisioning.allow_spot(account)
            aside.write_bytes(aws_file(self.settings, self.source, self.vcpus, access).encode())


def write_baremetal(machines: Machines, out: Path) -> None:
    if not Path(machines.key).expanduser().is_file():
        raise InputError(f"The key {machines.key} is missing. `ssh-keygen -f` makes one.")
    write_bytes(out, baremetal_file(machines, Installable.running()).encode())


def check_vacant(out: Path, replace: bool) -> None:
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give --out a file's name.")
    if out.exists() and not replace:
        raise InputError(f"{out} exists. Add --force to replace it, or give --out another name.")
