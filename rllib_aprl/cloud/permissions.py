"""What the nodes of a written cluster may do: the calls that they make, and nothing else."""

from typing import Any

from rllib_aprl.cloud.account import CLUSTER_TAG, Account
from rllib_aprl.cloud.alarm import alarm_name
from rllib_aprl.cloud.rendering import Access
from rllib_aprl.cloud.settings import AwsSettings

Statement = dict[str, Any]

_EC2 = "ec2.amazonaws.com"


def trust_policy() -> dict[str, Any]:
    return _policy(
        [{"Effect": "Allow", "Principal": {"Service": _EC2}, "Action": "sts:AssumeRole"}]
    )


def policies(account: Account, settings: AwsSettings, access: Access) -> dict[str, Any]:
    """By role. A worker has none if there is no bucket."""
    bucket = _use_bucket(account, settings.bucket) if settings.bucket else []
    head = [*_manage_workers(account, settings, access), *bucket]
    if settings.alarm_topic:
        alarm = account.arn("cloudwatch", f"alarm:{alarm_name(settings.name)}")
        head.append(_allow(["cloudwatch:PutMetricAlarm"], [alarm]))
    return {"head": _policy(head), "worker": _policy(bucket) if bucket else None}


def _manage_workers(account: Account, settings: AwsSettings, access: Access) -> list[Statement]:
    instances = [account.arn("ec2", "instance/*")]
    parts = (
        f"security-group/{access.security_group}",
        f"key-pair/{access.key_name}",
        "subnet/*",  # the group ties them to its own VPC
        "network-interface/*",
        "volume/*",
        *(["spot-instances-request/*"] if settings.spot else []),
    )
    images = account.arn("ec2", "image/*", owned=False)
    worker = {f"aws:RequestTag/{CLUSTER_TAG}": settings.name}
    worker["ec2:InstanceType"] = settings.worker_type
    return [
        _allow(["ec2:DescribeInstances"], ["*"], {"aws:RequestedRegion": settings.region}),
        _allow(["ec2:RunInstances"], instances, worker),
        _allow(["ec2:RunInstances"], [images, *(account.arn("ec2", part) for part in parts)]),
        _allow(["ec2:CreateTags"], instances, {"ec2:CreateAction": "RunInstances"}),
        _allow(
            ["ec2:CreateTags", "ec2:TerminateInstances"],
            instances,
            {f"aws:ResourceTag/{CLUSTER_TAG}": settings.name},
        ),
        _allow(
            ["iam:PassRole"],
            [account.arn("iam", f"role/{settings.role_name('worker')}")],
            {"iam:PassedToService": _EC2},
        ),
    ]


def _use_bucket(account: Account, bucket: str) -> list[Statement]:
    arn = account.arn("s3", bucket, owned=False)
    on_objects = ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"]
    return [_allow(["s3:ListBucket"], [arn]), _allow(on_objects, [f"{arn}/*"])]


def _allow(
    actions: list[str], resources: list[str], only_if: dict[str, str] | None = None
) -> Statement:
    condition = {"Condition": {"StringEquals": only_if}} if only_if else {}
    return {"Effect": "Allow", "Action": actions, "Resource": resources, **condition}


def _policy(statements: list[Statement]) -> dict[str, Any]:
    return {"Version": "2012-10-17", "Statement": statements}
