"""What a head on AWS does before it starts Ray."""

import logging
from pathlib import Path

from rllib_aprl.cloud.account import Account, explaining_failures
from rllib_aprl.cloud.alarm import set_idle_alarm
from rllib_aprl.cloud.cluster_file import ClusterFile
from rllib_aprl.cloud.rendering import AUTOSCALER_CONFIG
from rllib_aprl.errors import InputError
from rllib_aprl.files import write_json

_LAUNCHERS_COPY = Path("~/ray_bootstrap_config.yaml")

_log = logging.getLogger(__name__)


@explaining_failures()
def prepare_head() -> None:
    """Writes the autoscaler's config, in which workers have the head's own image.

    The head's role may not read SSM, so it could not launch from `resolve:ssm:`. And the image
    behind that name changes, while Ray wants the same Python on every node. The config is a file of
    its own because `ray up --no-restart` rewrites the launcher's while the autoscaler runs.
    """
    if not _LAUNCHERS_COPY.expanduser().is_file():
        raise InputError("This is not a cluster's head. `ray up` runs this command there itself.")
    file = ClusterFile.read_aws(_LAUNCHERS_COPY)
    account = Account(file.region)
    head = file.config["available_node_types"][file.config["head_node_type"]]
    as_written, launched = head["node_config"]["ImageId"], account.head(file.name)["ImageId"]
    for node in file.node_configs:
        if node["ImageId"] == as_written:
            node["ImageId"] = launched
    write_json(Path(AUTOSCALER_CONFIG).expanduser(), file.config)
    if file.alarm_topic:
        _log.info(set_idle_alarm(account, file.name, file.alarm_topic))
