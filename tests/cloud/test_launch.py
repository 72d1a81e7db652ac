"""Ray's own `ray up`, autoscaler and `ray down`, against moto. What they would send by SSH is kept
instead: no command is run."""

import json
import logging
import shutil
import tempfile
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import botocore.client
import pytest
import yaml
from ray.autoscaler._private import command_runner, commands, providers
from ray.autoscaler._private.aws import config as aws_config
from ray.autoscaler._private.aws import node_provider, utils
from ray.autoscaler.v2.instance_manager import node_provider as adapter
from ray.autoscaler.v2.instance_manager.config import AutoscalingConfig
from ray.autoscaler.v2.instance_manager.ray_installer import RayInstaller
from ray.core.generated.instance_manager_pb2 import Instance

from rllib_aprl.training.distributed import growing
from rllib_aprl.training.distributed.growing import refusals_told
from tests.processes import wait_until
from tests.support import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture
def sent(aws, monkeypatch, private_home, tmp_path):
    """The `ssh` and `rsync` command lines so far. The temporary home stands for the head's too."""
    lines = []

    def keep(_runner, line, *_, **__):
        lines.append(" ".join(line))
        if line[0] == "rsync" and line[-1].endswith(":~/ray_bootstrap_config.yaml"):
            shutil.copy(line[-2], private_home / "ray_bootstrap_config.yaml")
        if line[0] == "rsync" and line[-1].endswith(":~/ray_bootstrap_key.pem"):
            (private_home / "ray_bootstrap_key.pem").write_text("key")

    monkeypatch.setattr(command_runner.SSHCommandRunner, "_run_helper", keep)
    monkeypatch.setattr(command_runner.SSHCommandRunner, "_ensure_ssh_control_path", lambda _: None)
    hurried = SimpleNamespace(sleep=lambda _: None, time=time.time)
    for module in (aws_config, node_provider, commands):
        monkeypatch.setattr(module, "time", hurried)
    # Ray would keep the first token that it reads for the rest of this process.
    monkeypatch.setattr(commands, "load_or_create_cluster_token", lambda: "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", "token")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))  # where Ray caches configs
    monkeypatch.setattr(providers, "_provider_instances", {})
    yield lines
    utils.resource_cache.cache_clear()
    utils.client_cache.cache_clear()


@pytest.fixture
def calls(monkeypatch):
    """Each request to AWS so far, as (IAM's name for it, its parameters)."""
    made, call = [], botocore.client.BaseClient._make_api_call

    def recorded(client, operation, parameters):
        made.append((f"{client.meta.service_model.service_name}:{operation}", parameters))
        return call(client, operation, parameters)

    monkeypatch.setattr(botocore.client.BaseClient, "_make_api_call", recorded)
    return made


def ray_up(path):
    commands.create_or_update_cluster(str(path), None, None, False, False, yes=True)


def ray_down(path):
    commands.teardown_cluster(str(path), True, False, None, False)


def add_worker(home):
    """As the head's autoscaler does, from the config that the file tells it to read."""
    launched = yaml.safe_load((home / "ray_bootstrap_config.yaml").read_text())
    path = launched["head_start_ray_commands"][-1].partition("--autoscaling-config=")[2]
    read = yaml.safe_load(Path(path).expanduser().read_text())
    for mount in read["file_mounts"]:
        Path(mount).expanduser().mkdir(parents=True, exist_ok=True)
    config = AutoscalingConfig(read)
    provider = node_provider.AWSNodeProvider(read["provider"], read["cluster_name"])
    tags = {"ray-node-type": "worker"}
    provider.create_node(config.get_cloud_node_config("worker"), tags, 1)
    (worker,) = provider.non_terminated_nodes(tags)
    instance = Instance(cloud_instance_id=worker, instance_type="worker")
    RayInstaller(provider, config).install_ray(instance, "127.0.0.1")
    return provider, worker


def test_the_shipped_file_launches_in_two_regions_and_leaves_nothing(
    region, sent, command, monkeypatch, tmp_path, private_home
):
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("MOTO_IAM_LOAD_MANAGED_POLICIES", "true")  # Ray's own role has two
    images = set()
    for here in map(region, ("us-east-1", "eu-west-1")):
        sent.clear()
        path = tmp_path / f"{here.name}.yaml"
        path.write_text((ROOT / "cluster/aws.yaml").read_text().replace("us-east-1", here.name))
        status, report, _ = command("cluster", "check", path)
        assert (status, here.image in report) == (0, True)

        ray_up(path)
        (head,) = here.instances("running")
        here.publish_image()  # a newer one, which the workers must not get
        assert command("cluster", "prepare-head")[0] == 0
        _, worker_id = add_worker(private_home)
        (worker,) = [node for node in here.instances("running") if node["InstanceId"] == worker_id]
        assert (head["ImageId"], worker["ImageId"]) == (here.image, here.image)
        assert (head.get("InstanceLifecycle"), worker["InstanceLifecycle"]) == (None, "spot")
        images.add(head["ImageId"])

        to_head = [line for line in sent if f"@{head['PublicIpAddress']}" in line]
        to_worker = [line for line in sent if f"@{worker['PrivateIpAddress']}" in line]
        for lines in (to_head, to_worker):
            assert any(line.startswith("rsync") and ":~/.ray/auth_token" in line for line in lines)
            assert sum("install.sh" in line for line in lines) == 1
            assert all("RAY_AUTH_MODE=token" in line for line in lines if "ray start" in line)
        assert not any("watch-spot" in line for line in to_head)
        assert "watch-spot" in to_worker[-1]
        assert f"RAY_CLOUD_INSTANCE_ID={worker_id}" in to_worker[-1]
        assert not here.cloudwatch.describe_alarms()["MetricAlarms"]

        ray_down(path)
        assert len(here.instances("terminated")) == 2
        assert not here.instances("pending", "running", "stopping", "stopped")
    assert len(images) == 2


def test_the_reason_for_a_refused_worker_is_told_once(region, sent, command, caplog, monkeypatch):
    from moto.ec2.exceptions import EC2ClientError
    from moto.ec2.models.instances import InstanceBackend

    here = region("eu-west-1")
    status, out, _ = command("cluster", "write", "--region", here.name, "--ssh-from", "203.0.113.7")
    assert (status, out) == (0, "The cluster file, for `ray up`, is:\naws.yaml\n")
    config = commands._bootstrap_config(yaml.safe_load(Path("aws.yaml").read_text()))
    provider = node_provider.AWSNodeProvider(config["provider"], config["cluster_name"])
    reader = SimpleNamespace(get_cached_autoscaling_config=lambda: AutoscalingConfig(config))
    autoscaler = adapter.NodeProviderAdapter(provider, reader)
    refusal = EC2ClientError("MaxSpotInstanceCountExceeded", "Max spot instance count exceeded")
    monkeypatch.setattr(InstanceBackend, "run_instances", Mock(side_effect=refusal))

    (log := Path("monitor.log")).write_text("Failed to launch 1 nodes of type worker: Yesterday\n")
    caplog.set_level(logging.INFO, adapter.logger.name)
    with closing(logging.FileHandler(log)) as handler, refusals_told(log):
        monkeypatch.setattr(adapter.logger, "handlers", [handler])
        monkeypatch.setattr(growing, "_logger", told := Mock())
        for request in "12":
            autoscaler._launch_nodes_by_type("worker", 1, request)
        wait_until(lambda: told.warning.called, 20)
        time.sleep(1.2)  # for it to read on
    ((_, kind, reason),) = (call.args for call in told.warning.call_args_list)
    assert (kind, "MaxSpotInstanceCountExceeded" in reason) == ("worker", True)


def test_a_written_file_launches_with_a_head_that_may_do_just_what_it_does(
    region, sent, calls, command, private_home
):
    here = region("eu-west-1")
    options = ["--ssh-from", "203.0.113.7", "--topic", here.topic, "--name", "lab"]
    assert command("cluster", "write", "--region", here.name, *options)[0] == 0
    ray_up("aws.yaml")
    (head,) = here.instances("running")
    assert all("StrictHostKeyChecking=accept-new" in line for line in sent)

    calls.clear()
    assert command("cluster", "prepare-head")[0] == 0
    provider, worker = add_worker(private_home)
    provider.terminate_nodes([worker])
    by_head = dict(calls)

    role = "rllib_aprl-lab-eu-west-1-{}".format
    assert head["IamInstanceProfile"]["Arn"].endswith(role("head"))
    assert [
        profile.name for profile in utils.resource_cache("iam", here.name).instance_profiles.all()
    ] == [role("head"), role("worker")]
    policy = here.iam.get_role_policy(RoleName=role("head"), PolicyName="rllib_aprl")
    statements = policy["PolicyDocument"]["Statement"]
    allowed = {action for statement in statements for action in statement["Action"]}
    assert allowed == {*by_head, "iam:PassRole"}
    launch, text = by_head["ec2:RunInstances"], json.dumps(statements)
    for named in (
        f'security-group/{launch["SecurityGroupIds"][0]}"',
        f'key-pair/{launch["KeyName"]}"',
        f'role/{launch["IamInstanceProfile"]["Name"]}"',
        f'"ec2:InstanceType": "{launch["InstanceType"]}"',
        f'alarm:{by_head["cloudwatch:PutMetricAlarm"]["AlarmName"]}"',
    ):
        assert named in text
    assert {"Key": "ray-cluster-name", "Value": "lab"} in launch["TagSpecifications"][0]["Tags"]

    other = here.client("sns").create_topic(Name="other")["TopicArn"]
    assert command("cluster", "alarm", "aws.yaml", "--topic", other)[0] == 0
    (alarm,) = here.cloudwatch.describe_alarms()["MetricAlarms"]
    expected = {
        "AlarmName": "lab-idle",
        "AlarmActions": [other],
        "Dimensions": [{"Name": "InstanceId", "Value": head["InstanceId"]}],
        "MetricName": "CPUUtilization",
        "ComparisonOperator": "LessThanThreshold",
        "Threshold": 20,
        "Period": 3600,
        "DatapointsToAlarm": 12,
        "EvaluationPeriods": 24,
        "TreatMissingData": "notBreaching",
    }
    assert {key: alarm[key] for key in expected} == expected

    status, _, message = command("cluster", "remove", "aws.yaml")
    assert (status, head["InstanceId"] in message) == (2, True)
    ray_down("aws.yaml")
    assert not here.instances("pending", "running", "stopping", "stopped")
    assert command("cluster", "remove", "aws.yaml")[0] == 0
    assert not here.cloudwatch.describe_alarms()["MetricAlarms"]
    assert not here.iam.list_instance_profiles()["InstanceProfiles"]
    assert [r["Path"] for r in here.iam.list_roles()["Roles"]] == [
        "/aws-service-role/spot.amazonaws.com/"
    ]
    assert [g["GroupName"] for g in here.ec2.describe_security_groups()["SecurityGroups"]] == [
        "default"
    ]
    assert "nothing to remove" in command("cluster", "remove", "aws.yaml")[1]
    assert "no security group" in command("cluster", "check", "aws.yaml")[2]
