"""The `cluster` commands."""

from pathlib import Path
from typing import Annotated, Any

import typer

from rllib_aprl.cli.help import Command, Commands
from rllib_aprl.cli.output import print_json, say
from rllib_aprl.errors import InputError

cluster = typer.Typer(cls=Commands, no_args_is_help=True)


@cluster.callback()
def _cluster() -> None:
    """Write cluster files for `ray up`, and look after an AWS account.

    \b
    Example:
      rllib_aprl cluster check cluster/aws.yaml
    """


File = Annotated[Path, typer.Argument(metavar="FILE", help="A cluster file.")]
Name = Annotated[str | None, typer.Option(help="The cluster's name. Default: aprl.")]
Out = Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")]
Force = Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")]
Topic = Annotated[
    str | None, typer.Option(metavar="ARN", help="The SNS topic that the idle alarm notifies.")
]


@cluster.command(cls=Command)
def write(
    region: Annotated[str, typer.Option(help="Such as eu-west-1.")],
    ssh_from: Annotated[
        list[str],
        typer.Option(metavar="RANGE", help="Repeatable. Your public IPv4 address, or a range."),
    ],
    bucket: Annotated[
        str | None, typer.Option(help="The one S3 bucket that the nodes may use.")
    ] = None,
    topic: Topic = None,
    name: Name = None,
    head_type: Annotated[
        str | None, typer.Option(metavar="TYPE", help="Default: c7i.4xlarge.")
    ] = None,
    worker_type: Annotated[
        str | None, typer.Option(metavar="TYPE", help="Default: c7i.8xlarge.")
    ] = None,
    max_workers: Annotated[int | None, typer.Option(metavar="N", help="Default: 10.")] = None,
    on_demand: Annotated[
        bool, typer.Option("--on-demand", help="Workers that cost more and are never taken back.")
    ] = False,
    vpc: Annotated[
        str | None, typer.Option(metavar="ID", help="Default: the region's default VPC.")
    ] = None,
    out: Out = Path("aws.yaml"),
    force: Force = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check, and print the permissions; make nothing.")
    ] = False,
) -> None:
    """Write an AWS cluster file, and make its roles and firewall.

    Nothing that it makes costs money.

    \b
    Example:
      rllib_aprl cluster write --region eu-west-1 --bucket my-runs --ssh-from 203.0.113.7
    """
    from rllib_aprl.cloud.account import explaining_failures
    from rllib_aprl.cloud.settings import AwsSettings
    from rllib_aprl.cloud.writing import AwsPlan, check_vacant

    out = out.expanduser()
    chosen = _given(
        name=name, head_type=head_type, worker_type=worker_type, max_workers=max_workers
    )
    with explaining_failures():
        settings = AwsSettings(
            region=region, bucket=bucket, alarm_topic=topic, spot=not on_demand, **chosen
        )
        check_vacant(out, force or dry_run)
        plan = AwsPlan.checked(settings, ssh_from, vpc)
        if dry_run:
            print_json(plan.preview())
            return
        plan.write(out)
    _print_file(out)


@cluster.command(cls=Command)
def write_baremetal(
    head: Annotated[str, typer.Option(metavar="HOST", help="A name or an IPv4 address.")],
    user: Annotated[str, typer.Option(help="The same on every machine.")],
    key: Annotated[
        Path, typer.Option(metavar="FILE", help="A private SSH key. It is copied to the head.")
    ],
    workers: Annotated[
        list[str] | None, typer.Option("--worker", metavar="HOST", help="Repeatable.")
    ] = None,
    name: Name = None,
    out: Out = Path("baremetal.yaml"),
    force: Force = False,
) -> None:
    """Write a cluster file for machines of your own.

    \b
    Example:
      rllib_aprl cluster write-baremetal --head lab1 --worker lab2 --user me --key ~/.ssh/lab
    """
    from rllib_aprl.cloud import writing
    from rllib_aprl.cloud.settings import Machines

    out, key = out.expanduser(), key.expanduser().absolute()
    key_path = f"~/{key.relative_to(Path.home())}" if key.is_relative_to(Path.home()) else str(key)
    machines = Machines(
        head=head, workers=tuple(workers or ()), user=user, key=key_path, **_given(name=name)
    )
    writing.check_vacant(out, force)
    writing.write_baremetal(machines, out)
    _print_file(out)


@cluster.command(cls=Command)
def check(file: File) -> None:
    """Check a file, credentials, image and bucket before `ray up`.

    \b
    Example:
      rllib_aprl cluster check cluster/aws.yaml
    """
    from rllib_aprl.cloud.checks import check_file

    for topic, finding in check_file(file):
        print(f"{topic:<14}{finding}", flush=True)


@cluster.command(cls=Command)
def alarm(file: File, topic: Topic = None) -> None:
    """Set the idle alarm on a cluster that is up.

    \b
    Example:
      rllib_aprl cluster alarm aws.yaml --topic arn:aws:sns:eu-west-1:123456789012:idle
    """
    from rllib_aprl.cloud.account import Account, explaining_failures
    from rllib_aprl.cloud.alarm import set_idle_alarm
    from rllib_aprl.cloud.checks import check_topic
    from rllib_aprl.cloud.cluster_file import ClusterFile
    from rllib_aprl.cloud.settings import read_topic

    with explaining_failures():
        described = ClusterFile.read_aws(file)
        topic = read_topic(topic, described.region) if topic else described.alarm_topic
        if not topic:
            raise InputError(f"{file} has no alarm_topic. Put one there, or give --topic.")
        account = Account(described.region)
        check_topic(account, topic)
        print(set_idle_alarm(account, described.name, topic))


@cluster.command(cls=Command)
def remove(file: File) -> None:
    """After `ray down`, remove the alarm and what `write` made.

    \b
    Example:
      rllib_aprl cluster remove aws.yaml
    """
    from rllib_aprl.cloud import provisioning
    from rllib_aprl.cloud.account import Account, explaining_failures
    from rllib_aprl.cloud.cluster_file import ClusterFile

    with explaining_failures():
        described = ClusterFile.read_aws(file)
        removed = provisioning.remove(Account(described.region), described.name)
    print("\n".join(f"Removed {thing}." for thing in removed) or "There was nothing to remove.")


@cluster.command(cls=Command)
def prepare_head() -> None:
    """Run by a head: fix the workers' image, and set the alarm.

    \b
    Example, from a cluster file:
      rllib_aprl cluster prepare-head
    """
    from rllib_aprl.cloud import head

    head.prepare_head()


@cluster.command(cls=Command)
def watch_spot(
    metadata_url: Annotated[
        str, typer.Option(metavar="URL", help="The address of EC2's instance metadata.")
    ],
    port: Annotated[int, typer.Option(metavar="N", help="Ray's port on the head.")] = 6379,
) -> None:
    """Run by a spot worker: drain it when EC2 gives notice.

    \b
    Example, from a cluster file:
      rllib_aprl cluster watch-spot --metadata-url http://169.254.169.254
    """
    from rllib_aprl.cloud import spot

    metadata = spot.InstanceMetadata(metadata_url)
    worker = spot.Worker.launched_here(port)
    say(f"Watching for a notice every {spot.POLL_SECONDS} s.")
    notice = spot.watch(metadata, worker.drain)
    print(f"Draining: EC2 will {notice.action} this node at {notice.time:%F %T} UTC.")


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _print_file(path: Path) -> None:
    print(f"The cluster file, for `ray up`, is:\n{path}")
