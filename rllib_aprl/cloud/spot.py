"""Watches for EC2's notice that it will take a spot worker back, and then drains the node."""

import json
import logging
import os
import re
import time
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from http import HTTPStatus
from http.client import HTTPException
from typing import Self
from urllib.error import HTTPError

from ray._raylet import GcsClient  # type: ignore[attr-defined]
from ray.core.generated.autoscaler_pb2 import DrainNodeReason
from ray.core.generated.gcs_pb2 import GcsNodeInfo
from ray.exceptions import RayError

from rllib_aprl.errors import InputError, RunError

POLL_SECONDS = 5  # as AWS advises

_TOKEN_SECONDS = 6 * 3600  # the most that AWS allows
_PATIENCE_SECONDS = 2
_MAX_ANSWER_BYTES = 4096

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Notice:
    action: str  # terminate, stop or hibernate
    time: datetime


class InstanceMetadata:
    """A client of version 2 of EC2's instance metadata service."""

    def __init__(self, url: str) -> None:
        if not re.fullmatch(r"http://[\w.:\[\]-]+/?", url):
            raise InputError(
                f"--metadata-url should be http://HOST or http://HOST:PORT, not {url}."
            )
        self._url = url.rstrip("/")
        self._token: str | None = None
        # The service is on the node's own link, where no proxy could reach it.
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def notice(self) -> Notice | None:
        if self._token is not None:
            try:
                return self._read_notice(self._token)
            except HTTPError as error:
                if error.code != HTTPStatus.UNAUTHORIZED:  # the token has expired
                    raise
        lifetime = {"X-aws-ec2-metadata-token-ttl-seconds": str(_TOKEN_SECONDS)}
        self._token = self._ask("PUT", "api/token", lifetime)
        return self._read_notice(self._token)

    def _read_notice(self, token: str) -> Notice | None:
        try:
            text = self._ask(
                "GET", "meta-data/spot/instance-action", {"X-aws-ec2-metadata-token": token}
            )
        except HTTPError as error:
            if error.code == HTTPStatus.NOT_FOUND:
                return None
            raise
        try:
            record = json.loads(text)
            return Notice(record["action"], datetime.fromisoformat(record["time"]).astimezone(UTC))
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"{text[:100]!r} is not a notice") from error

    def _ask(self, method: str, path: str, headers: dict[str, str]) -> str:
        request = urllib.request.Request(f"{self._url}/latest/{path}", None, headers, method=method)
        with self._opener.open(request, timeout=_PATIENCE_SECONDS) as answer:
            return answer.read(_MAX_ANSWER_BYTES).decode()


@dataclass(frozen=True)
class Worker:
    """This machine's node in its Ray cluster."""

    cluster: GcsClient
    node_id: str

    @classmethod
    def launched_here(cls, port: int) -> Self:
        """Refuses on any machine but one that Ray's autoscaler launched on EC2."""
        head, instance = (os.getenv(name, "") for name in ("RAY_HEAD_IP", "RAY_CLOUD_INSTANCE_ID"))
        if not head or not re.fullmatch(r"i-[0-9a-f]+", instance):
            raise InputError(
                "This is not a worker that Ray launched on EC2. The cluster file starts the "
                "watcher on those, and it has no use elsewhere."
            )
        try:
            cluster = GcsClient(address=f"{head}:{port}")
            nodes = cluster.get_all_node_info(timeout=30).values()
        except (RayError, OSError) as error:
            raise RunError(f"Cannot reach the head at {head}:{port}: {error}") from error
        for node in nodes:
            if node.instance_id == instance and node.state == GcsNodeInfo.ALIVE:
                return cls(cluster, node.node_id.hex())
        raise InputError(f"{instance} is not a node of the cluster at {head}. Run `ray start`.")

    def drain(self, notice: Notice) -> None:
        """Ray then gives the node no new work, and its autoscaler no longer counts on it."""
        accepted, objection = self.cluster.drain_node(
            self.node_id,
            DrainNodeReason.DRAIN_NODE_REASON_PREEMPTION,
            f"EC2 will {notice.action} this spot instance",
            int(notice.time.timestamp() * 1000),
        )
        if not accepted:
            raise RunError(f"Ray would not drain the node: {objection}")


def watch(
    metadata: InstanceMetadata,
    drain: Callable[[Notice], None],
    pause: Callable[[float], None] = time.sleep,
) -> Notice:
    """Returns once the node is draining. A failure is logged, once while it lasts, and retried."""
    last_failure = None
    while True:
        try:
            if notice := metadata.notice():
                drain(notice)
                return notice
            last_failure = None
        except (OSError, HTTPException, ValueError, RayError, RunError) as error:
            if str(error) != last_failure:
                _log.warning(f"{datetime.now(UTC):%F %T} UTC: {error}. Still watching.")
            last_failure = str(error)
        pause(POLL_SECONDS)
