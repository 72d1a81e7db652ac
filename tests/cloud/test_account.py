"""`cluster write` and `cluster check`, against moto."""

import json
from pathlib import Path

import pytest
import yaml

from tests.support import ROOT

WRITE = ("cluster", "write", "--region", "eu-west-1")


def made(here):
    groups = here.ec2.describe_security_groups()["SecurityGroups"]
    return [
        *(group for group in groups if group["GroupName"] != "default"),
        *here.iam.list_roles()["Roles"],
        *here.ec2.describe_key_pairs()["KeyPairs"],
        *Path().iterdir(),
    ]


def test_writing_again_replaces_the_ranges_and_the_permissions(region, command):
    here = region("eu-west-1")
    worker_role = {"RoleName": "rllib_aprl-aprl-eu-west-1-worker"}

    def ways_in():
        config = yaml.safe_load(Path("aws.yaml").read_text())
        nodes = config["available_node_types"].values()
        (group,) = {group for node in nodes for group in node["node_config"]["SecurityGroupIds"]}
        (found,) = here.ec2.describe_security_groups(GroupIds=[group])["SecurityGroups"]
        return {
            (rule.get("ToPort"), source.get("CidrIp") or source["GroupId"] == group)
            for rule in found["IpPermissions"]
            for source in rule["IpRanges"] + rule["UserIdGroupPairs"]
        }

    first = ["--ssh-from", "203.0.113.7, 198.51.100.0/24", "--bucket", f"S3://{here.bucket}/"]
    assert command(*WRITE, *first)[0] == 0
    assert ways_in() == {(None, True), (22, "203.0.113.7/32"), (22, "198.51.100.0/24")}
    policy = here.iam.get_role_policy(**worker_role, PolicyName="rllib_aprl")["PolicyDocument"]
    assert [statement["Resource"] for statement in policy["Statement"]] == [
        [f"arn:aws:s3:::{here.bucket}"],
        [f"arn:aws:s3:::{here.bucket}/*"],
    ]
    status, report, _ = command("cluster", "check", "aws.yaml")
    assert (status, here.bucket in report) == (0, True)
    here.client("s3").delete_bucket(Bucket=here.bucket)
    assert "There is no bucket" in command("cluster", "check", "aws.yaml")[2]

    second = [
        "--ssh-from",
        "203.0.113.7",
        "--ssh-from",
        "192.0.2.1",
        "--worker-type",
        "M7i.2xlarge",
    ]
    assert "Add --force" in command(*WRITE, *second)[2]
    assert command(*WRITE, *second, "--on-demand", "--max-workers", 3, "--force")[0] == 0
    assert ways_in() == {(None, True), (22, "203.0.113.7/32"), (22, "192.0.2.1/32")}
    assert not here.iam.list_role_policies(**worker_role)["PolicyNames"]
    text = Path("aws.yaml").read_text()
    worker = yaml.safe_load(text)["available_node_types"]["worker"]
    assert (worker["resources"], worker["max_workers"]) == ({"CPU": 8}, 3)
    assert "spot" not in text


def test_mistakes_and_dry_runs_make_nothing(region, command, monkeypatch):
    here = region("eu-west-1")
    for options, expected in [
        (["--region", "eu-wets-1"], "Did you mean 'eu-west-1'?"),
        (["--region", "eu-west-2"], "eu-west-2 has no image"),
        (["--ssh-from", "203.0.113.7/24"], "host bits set"),
        (["--ssh-from", "2001:db8::/32"], "neither an IPv4 address"),
        (["--name", "a; reboot"], "not a cluster's name"),
        (["--bucket", "absent"], "There is no bucket absent"),
        (["--bucket", f"s3://{here.bucket}/runs"], "without a folder"),
        (["--topic", "idle"], "not an SNS topic's ARN"),
        (["--topic", here.topic + "2"], "There is no topic"),
        (["--topic", here.topic.replace("eu-west-1", "us-east-1")], "Make a topic in eu-west-1"),
        (["--worker-type", "c7i.9xlarge"], "does not offer c7i.9xlarge"),
        (["--worker-type", "c7g.8xlarge"], "cannot run the image"),
        (["--max-workers", "-1"], "between 0 and 1,000"),
        (["--vpc", "vpc-123"], "has no VPC vpc-123"),
        (["--out", "."], "is a folder"),
    ]:
        status, _, message = command(*WRITE, "--ssh-from", "203.0.113.7", *options)
        assert (status, expected in message) == (2, True), message

    status, printed, said = command(*WRITE, "--ssh-from", "203.0.113.7, 192.168.1.5", "--dry-run")
    assert ("192.168.1.5/32 is private" in said, said.count("is private")) == (True, 1)
    assert (status, len(json.loads(printed)["roles"])) == (0, 2)

    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    status, _, message = command(*WRITE, "--ssh-from", "203.0.113.7")
    assert (status, "No AWS credentials" in message) == (2, True)
    assert not made(here)


@pytest.mark.parametrize(
    ("on_demand", "spot", "status", "said"),
    [
        (5, 5, 2, "has 16 vCPUs, and the account's on-demand quota in us-east-1 is 5"),
        (16, 5, 0, "room for 0 of the 10 c7i.8xlarge workers"),
        (16, 100, 0, "room for 3 of the 10"),
        (16, 320, 0, None),
        (None, 320, 0, "Cannot read the on-demand quota"),
    ],
)
def test_the_check_holds_the_nodes_against_both_quotas(
    region, command, monkeypatch, on_demand, spot, status, said
):
    from moto.servicequotas.exceptions import NoSuchResource
    from moto.servicequotas.models import ServiceQuotasBackend

    def quota(_, service_code, quota_code):
        known = {("ec2", "L-1216C47A"): on_demand, ("ec2", "L-34B43A08"): spot}
        if known[service_code, quota_code] is None:
            raise NoSuchResource
        return {"Value": float(known[service_code, quota_code])}

    monkeypatch.setattr(ServiceQuotasBackend, "get_service_quota", quota)
    region("us-east-1")
    monkeypatch.chdir(ROOT)
    found, report, message = command("cluster", "check", "cluster/aws.yaml")
    assert (found, f"{spot} spot vCPUs" in report) == (status, True)
    assert said in message if said else "quota" not in message


def test_the_heads_command_refuses_to_run_elsewhere(command, aws):
    status, _, message = command("cluster", "prepare-head")
    assert (status, "not a cluster's head" in message) == (2, True)
