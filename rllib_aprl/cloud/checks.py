"""Finds out, for free, what would make `ray up` or a run fail after nodes have been paid for."""

import logging
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from botocore.exceptions import ClientError

from rllib_aprl.cloud.account import Account, error_code, explaining_failures, filters, ignoring
from rllib_aprl.cloud.cluster_file import ClusterFile
from rllib_aprl.cloud.settings import Machines
from rllib_aprl.errors import InputError

Finding = tuple[str, str]  # what was checked, and what was found

_LOOKUP = "resolve:ssm:"
_WRITE_AGAIN = "Run `rllib_aprl cluster write` again."
# Of running vCPUs in a region, for the standard families. Each other family has its own.
_QUOTAS = {"on-demand": "L-1216C47A", "spot": "L-34B43A08"}
_STANDARD = re.compile(r"(?!dl|hpc|inf|mac|trn)[acdhimrtz]")

_log = logging.getLogger(__name__)


def check_file(path: Path) -> Iterator[Finding]:
    """Stops, with an `InputError`, at the first thing that is wrong."""
    with explaining_failures():
        file = ClusterFile.read(path)
        _check_this_machine(file)
        yield "File", "passes Ray's validation, and all that it copies is here"
        if not file.on_aws:
            return
        account = Account(file.region)
        yield "Credentials", account.caller
        launches = {(node.get("ImageId"), node.get("InstanceType")) for node in file.node_configs}
        sizes = {}
        for image, instance_type in sorted(launches, key=str):
            if not (isinstance(image, str) and isinstance(instance_type, str)):
                raise InputError(f"{path}: each node_config needs an ImageId and an InstanceType.")
            found = find_image(account, image)
            vcpus = sizes[instance_type] = count_vcpus(account, instance_type, found)
            yield instance_type, f"{vcpus} vCPUs, with {found['ImageId']} in {account.region}"
        yield from _check_quotas(account, file, sizes)
        for node in file.node_configs:
            _check_access(account, node)
        if not any("SecurityGroupIds" in node for node in file.node_configs):
            _log.warning("Ray will open SSH to every address. `cluster write` narrows that.")
        if file.bucket:
            yield "Bucket", f"{file.bucket}, in {check_bucket(account, file.bucket)}"
        if file.alarm_topic:
            check_topic(account, file.alarm_topic)
            yield "Topic", file.alarm_topic


def find_image(account: Account, image: str) -> Any:
    """EC2's description of an image that is given by its id, or as `resolve:ssm:PARAMETER`."""
    image_id = image
    if image.startswith(_LOOKUP):
        found = account.client("ssm").get_parameters(Names=[image.removeprefix(_LOOKUP)])
        if not found["Parameters"]:
            raise InputError(f"{account.region} has no image {image}. Choose another region.")
        image_id = found["Parameters"][0]["Value"]
    with ignoring("InvalidAMIID.NotFound", "InvalidAMIID.Malformed", "InvalidAMIID.Unavailable"):
        for description in account.client("ec2").describe_images(ImageIds=[image_id])["Images"]:
            return description
    raise InputError(f"{account.region} has no image {image_id}. An id is good in one region only.")


def count_vcpus(account: Account, instance_type: str, image: Any) -> int:
    """Of an instance type that the region offers, and that can run the image."""
    with ignoring("InvalidInstanceType", "InvalidInstanceType.NotFound"):
        offered = account.client("ec2").describe_instance_types(InstanceTypes=[instance_type])
        for description in offered["InstanceTypes"]:
            if image["Architecture"] not in description["ProcessorInfo"]["SupportedArchitectures"]:
                raise InputError(
                    f"{instance_type} cannot run the image, which is for {image['Architecture']}. "
                    "Choose another instance type."
                )
            return description["VCpuInfo"]["DefaultVCpus"]
    raise InputError(f"{account.region} does not offer {instance_type}. Choose another type.")


def check_bucket(account: Account, bucket: str) -> str:
    """Returns its region."""
    try:
        answer = account.client("s3").head_bucket(Bucket=bucket)
    except ClientError as error:
        if error_code(error) in ("404", "NoSuchBucket"):
            raise InputError(
                f"There is no bucket {bucket}. Make it with "
                f"`aws s3 mb s3://{bucket} --region {account.region}`."
            ) from error
        if error_code(error) == "403":
            raise InputError(
                f"These credentials may not list the bucket {bucket}. It may be someone else's."
            ) from error
        raise
    region = answer.get("BucketRegion", account.region)
    if region != account.region:
        _log.warning(f"{bucket} is in {region}. AWS bills for traffic between regions.")
    return region


def check_topic(account: Account, topic: str) -> None:
    with ignoring("NotFound"):
        subscribed = account.client("sns").list_subscriptions_by_topic(TopicArn=topic)
        states = [subscription["SubscriptionArn"] for subscription in subscribed["Subscriptions"]]
        if not any(state.startswith("arn:") for state in states):
            _log.warning(f"{topic} has no confirmed subscriber, so nobody would hear the alarm.")
        return
    raise InputError(f"There is no topic {topic}. Make it with `aws sns create-topic`.")


def _check_quotas(account: Account, file: ClusterFile, sizes: dict[str, int]) -> Iterator[Finding]:
    """As if nothing else ran in the region. `sizes` has the vCPUs of each instance type."""
    left = {market: _read_quota(account, market) for market in _QUOTAS}
    kinds, head = file.config["available_node_types"], file.config["head_node_type"]
    yield "Quotas", ", ".join(f"{'unknown' if n is None else n} {m} vCPUs" for m, n in left.items())
    for name in sorted(kinds, key=lambda name: name != head):
        node = kinds[name]["node_config"]
        market = node.get("InstanceMarketOptions", {}).get("MarketType", "on-demand")
        instance_type, room = node["InstanceType"], left.get(market)
        if room is None or not _STANDARD.match(instance_type):
            continue
        size, most = sizes[instance_type], file.config.get("max_workers", 2)  # Ray's default
        wanted = 1 if name == head else min(kinds[name].get("max_workers", most), most)
        fitting = min(wanted, room // size)
        left[market] = room - fitting * size
        remedy = f"Choose a smaller type, or raise EC2's quota {_QUOTAS[market]} in Service Quotas."
        if name == head and not fitting:
            raise InputError(
                f"The head, a {instance_type}, has {size} vCPUs, and the account's {market} quota "
                f"in {account.region} is {room}. {remedy}"
            )
        if fitting < wanted:
            _log.warning(
                f"The {market} quota leaves room for {fitting} of the {wanted} {instance_type} "
                f"workers. Runs use the nodes that they get. {remedy}"
            )


def _read_quota(account: Account, market: str) -> int | None:
    """`ray up` does not need the permission for this, so the check goes on without it."""
    try:
        quota = account.client("service-quotas").get_service_quota(
            ServiceCode="ec2", QuotaCode=_QUOTAS[market]
        )
    except ClientError as error:
        _log.warning(f"Cannot read the {market} quota ({error_code(error)}).")
        return None
    return int(quota["Quota"]["Value"])


def _check_this_machine(file: ClusterFile) -> None:
    blanks, provider = Machines(), file.config["provider"]
    auth = file.config.get("auth", {})
    given = [provider.get("head_ip"), *provider.get("worker_ips", []), auth.get("ssh_user")]
    for blank in (blanks.head, *blanks.workers, blanks.user):
        if blank in given:
            raise InputError(f"{file.path} still has {blank}. Put your own there.")
    for mounted in file.config.get("file_mounts", {}).values():
        if not (local := Path(str(mounted)).expanduser()).exists():
            fix = _WRITE_AGAIN if local.is_absolute() else "Run this from the repository's root."
            raise InputError(f"{file.path} copies {mounted} to the head, but it is missing. {fix}")
    if (key := auth.get("ssh_private_key")) and not Path(key).expanduser().is_file():
        raise InputError(f"{file.path} logs in with the key {key}, which is missing.")
    for program in ("ssh", "rsync"):
        if not shutil.which(program):
            _log.warning(f"`ray up` needs {program}, which is not installed here.")


def _check_access(account: Account, node: dict[str, Any]) -> None:
    for group in node.get("SecurityGroupIds", []):
        wanted = filters({"group-id": [group]})
        if not account.client("ec2").describe_security_groups(Filters=wanted)["SecurityGroups"]:
            raise InputError(f"{account.region} has no security group {group}. {_WRITE_AGAIN}")
    if profile := node.get("IamInstanceProfile", {}).get("Name"):
        with ignoring("NoSuchEntity"):
            account.client("iam").get_instance_profile(InstanceProfileName=profile)
            return
        raise InputError(f"The account has no instance profile {profile}. {_WRITE_AGAIN}")
