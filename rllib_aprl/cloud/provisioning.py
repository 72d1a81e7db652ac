"""Makes and removes what a written cluster has in its account. Each step can be run again."""

import json
from typing import Any

from ray.autoscaler._private.aws.config import _configure_key_pair

from rllib_aprl.cloud.account import CLUSTER_TAG, Account, filters, ignoring
from rllib_aprl.cloud.alarm import alarm_name
from rllib_aprl.cloud.permissions import trust_policy
from rllib_aprl.cloud.settings import ROLES, role_name
from rllib_aprl.errors import InputError
from rllib_aprl.training.distributed.ray_patches import no_launcher_chatter

_POLICY_NAME = "rllib_aprl"
_NOT_GONE = ("pending", "running", "shutting-down", "stopping", "stopped")


def find_network(account: Account, vpc: str | None) -> str:
    """The id of a VPC in which Ray will find a subnet: the one named, or else the default one."""
    ec2 = account.client("ec2")
    wanted = {"vpc-id": [vpc]} if vpc else {"is-default": ["true"]}
    if not (found := ec2.describe_vpcs(Filters=filters(wanted))["Vpcs"]):
        missing = f"VPC {vpc}" if vpc else "default VPC"
        raise InputError(f"{account.region} has no {missing}. Name one with --vpc.")
    vpc_id = found[0]["VpcId"]
    subnets = ec2.describe_subnets(Filters=filters({"vpc-id": [vpc_id]}))["Subnets"]
    if not any(subnet["MapPublicIpOnLaunch"] for subnet in subnets):
        raise InputError(f"No subnet of {vpc_id} gives public addresses. Name another with --vpc.")
    return vpc_id


def put_security_group(account: Account, cluster: str, vpc: str, ssh_ranges: list[str]) -> str:
    """Lets in the cluster's own nodes, and SSH from the ranges. Any other rule is taken out."""
    ec2 = account.client("ec2")
    existing = [group for group in _groups(account, cluster) if group["VpcId"] == vpc]
    if existing:
        group_id = existing[0]["GroupId"]
    else:
        group_id = ec2.create_security_group(
            GroupName=_group_name(cluster),
            Description="The nodes of an rllib_aprl cluster",
            VpcId=vpc,
        )["GroupId"]
    ssh = {"IpProtocol": "tcp", "FromPort": 22, "ToPort": 22}
    # The rule between nodes is never taken out, as a cluster may be running.
    among_nodes = {"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": group_id}]}
    rules = ec2.describe_security_group_rules(Filters=filters({"group-id": [group_id]}))
    stale = [
        rule["SecurityGroupRuleId"]
        for rule in rules["SecurityGroupRules"]
        if not rule["IsEgress"]
        and rule.get("ReferencedGroupInfo", {}).get("GroupId") != group_id
        and not (ssh.items() <= rule.items() and rule.get("CidrIpv4") in ssh_ranges)
    ]
    for rule in [among_nodes, *(ssh | {"IpRanges": [{"CidrIp": r}]} for r in ssh_ranges)]:
        with ignoring("InvalidPermission.Duplicate"):
            ec2.authorize_security_group_ingress(GroupId=group_id, IpPermissions=[rule])
    if stale:
        ec2.revoke_security_group_ingress(GroupId=group_id, SecurityGroupRuleIds=stale)
    return group_id


def put_key_pair(account: Account) -> str:
    """The name of the key pair that Ray would use, made as Ray would make it."""
    node: dict[str, str] = {}
    with no_launcher_chatter():
        _configure_key_pair(
            {
                "provider": {"region": account.region},
                "auth": {},
                "available_node_types": {"any": {"node_config": node}},
            }
        )
    return node["KeyName"]


def put_role(account: Account, cluster: str, role: str, policy: dict[str, Any] | None) -> None:
    """A role with just this policy, and an instance profile of the same name that holds it."""
    iam, name = account.client("iam"), role_name(cluster, account.region, role)
    tags = [{"Key": CLUSTER_TAG, "Value": cluster}]
    with ignoring("EntityAlreadyExists"):
        iam.create_role(
            RoleName=name, AssumeRolePolicyDocument=json.dumps(trust_policy()), Tags=tags
        )
    if policy:
        iam.put_role_policy(
            RoleName=name, PolicyName=_POLICY_NAME, PolicyDocument=json.dumps(policy)
        )
    else:
        with ignoring("NoSuchEntity"):
            iam.delete_role_policy(RoleName=name, PolicyName=_POLICY_NAME)
    with ignoring("EntityAlreadyExists"):
        iam.create_instance_profile(InstanceProfileName=name, Tags=tags)
    if not iam.get_instance_profile(InstanceProfileName=name)["InstanceProfile"]["Roles"]:
        iam.add_role_to_instance_profile(InstanceProfileName=name, RoleName=name)


def allow_spot(account: Account) -> None:
    """EC2 needs this role before an account's first spot request, and the head may not make it."""
    with ignoring("InvalidInput", "EntityAlreadyExists"):  # it is there already
        account.client("iam").create_service_linked_role(AWSServiceName="spot.amazonaws.com")


def remove(account: Account, cluster: str) -> list[str]:
    """Returns what it removed. The key pair and the spot role stay: other clusters share them."""
    if left := account.instances(cluster, _NOT_GONE):
        raise InputError(
            f"'{cluster}' still has {', '.join(node['InstanceId'] for node in left)}. "
            "Run `ray down`, and give EC2 a minute to end them."
        )
    iam, cloudwatch, removed = account.client("iam"), account.client("cloudwatch"), []
    if cloudwatch.describe_alarms(AlarmNames=[alarm_name(cluster)])["MetricAlarms"]:
        cloudwatch.delete_alarms(AlarmNames=[alarm_name(cluster)])
        removed.append(f"the alarm {alarm_name(cluster)}")
    for name in (role_name(cluster, account.region, role) for role in ROLES):
        with ignoring("NoSuchEntity"):
            iam.remove_role_from_instance_profile(InstanceProfileName=name, RoleName=name)
        with ignoring("NoSuchEntity"):
            iam.delete_instance_profile(InstanceProfileName=name)
        with ignoring("NoSuchEntity"):
            iam.delete_role_policy(RoleName=name, PolicyName=_POLICY_NAME)
        with ignoring("NoSuchEntity"):
            iam.delete_role(RoleName=name)
            removed.append(f"the role {name}")
    for group in _groups(account, cluster):
        account.client("ec2").delete_security_group(GroupId=group["GroupId"])
        removed.append(f"the security group {group['GroupId']}")
    return removed


def _group_name(cluster: str) -> str:
    return f"rllib_aprl-{cluster}"


def _groups(account: Account, cluster: str) -> list[Any]:
    wanted = filters({"group-name": [_group_name(cluster)]})
    return account.client("ec2").describe_security_groups(Filters=wanted)["SecurityGroups"]
