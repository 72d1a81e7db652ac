from functools import cache

import boto3
import botocore.session
import pytest

from rllib_aprl.cloud.rendering import IMAGE
from tests.moto_aws import aws, moto_server  # noqa: F401

BUCKET = "my-runs"

_shared_loader = cache(botocore.session.create_loader)


class Region:
    """A region of the mock account, with an Ubuntu image of its own, a bucket and a topic."""

    def __init__(self, name):
        from moto.core import DEFAULT_ACCOUNT_ID
        from moto.ec2.models import ec2_backends
        from moto.ssm.models import ssm_backends

        self.name = name
        self.ec2, self.iam, self.cloudwatch = map(self.client, ("ec2", "iam", "cloudwatch"))
        self._parameters = ssm_backends[DEFAULT_ACCOUNT_ID][name]
        self._images = ec2_backends[DEFAULT_ACCOUNT_ID][name].amis
        self.image = self.publish_image()
        self.bucket = f"{BUCKET}-{name}"
        self.client("s3").create_bucket(
            Bucket=self.bucket,
            **(
                {}
                if name == "us-east-1"
                else {"CreateBucketConfiguration": {"LocationConstraint": name}}
            ),
        )
        self.topic = self.client("sns").create_topic(Name="idle")["TopicArn"]

    def client(self, service):
        return boto3.client(service, self.name)

    def publish_image(self):
        """As Canonical does. moto lacks its parameter, and the API lets nobody else write there."""
        image = self.ec2.register_image(Name="ubuntu")["ImageId"]
        self._images[image].architecture = "x86_64"  # moto ignores that argument
        self.client("ssm").put_parameter(Name="/ubuntu", Value=image, Type="String", Overwrite=True)
        stored = self._parameters._parameters
        stored[IMAGE.removeprefix("resolve:ssm:")] = stored["/ubuntu"][-1:]
        return image

    def instances(self, *states):
        found = self.ec2.describe_instances()["Reservations"]
        every = [instance for reservation in found for instance in reservation["Instances"]]
        return [instance for instance in every if instance["State"]["Name"] in states]


@pytest.fixture
def region(aws, monkeypatch):  # noqa: F811
    """Makes a `Region` by name."""
    from moto.ec2.models.instance_types import InstanceTypeBackend
    from moto.ec2.models.instances import InstanceBackend
    from moto.ssm.models import ssm_backends

    launch = InstanceBackend.run_instances

    def resolve_and_launch(ec2, image_id, *args, **kwargs):
        """EC2 looks a `resolve:ssm:` image up in the region's parameters. moto does not."""
        if (name := image_id.removeprefix("resolve:ssm:")) != image_id:
            image_id = ssm_backends[ec2.account_id][ec2.region_name].get_parameter(name).value
        assert image_id in ec2.amis
        return launch(ec2, image_id, *args, **kwargs)

    monkeypatch.setattr(InstanceBackend, "run_instances", resolve_and_launch)
    # The rest saves seconds: on stock images, on Ray's listing of every instance type, and on each
    # boto3 session's reading of the same API descriptions.
    monkeypatch.setenv("MOTO_EC2_LOAD_DEFAULT_AMIS", "false")
    few = [t for t in InstanceTypeBackend.instance_types if t["InstanceType"][:2] in ("c7", "m7")]
    monkeypatch.setattr(InstanceTypeBackend, "instance_types", few)
    monkeypatch.setattr(botocore.session, "create_loader", _shared_loader)
    return Region
