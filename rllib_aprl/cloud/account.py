"""An AWS account, seen from one region, with boto3's failures put into words."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import boto3
from botocore import exceptions
from botocore.config import Config

from rllib_aprl.errors import InputError, RunError

CLUSTER_TAG = "ray-cluster-name"  # Ray puts it on every node

_PATIENCE = Config(connect_timeout=10, retries={"mode": "standard", "max_attempts": 3})
_BAD_CREDENTIALS = ("AuthFailure", "ExpiredToken", "InvalidClientTokenId", "SignatureDoesNotMatch")
_DENIALS = ("AccessDenied", "AccessDeniedException", "AuthorizationError", "UnauthorizedOperation")
_LOG_IN = "Run `aws configure` or `aws sso login`, or set AWS_PROFILE."


class Account:
    def __init__(self, region: str) -> None:
        self.region = region
        self._session = boto3.Session(region_name=region)
        self._clients: dict[str, Any] = {}

    def client(self, service: str) -> Any:
        if service not in self._clients:
            self._clients[service] = self._session.client(service, config=_PATIENCE)
        return self._clients[service]

    @cached_property
    def caller(self) -> str:
        """The ARN of whoever the credentials belong to."""
        return self.client("sts").get_caller_identity()["Arn"]

    def arn(self, service: str, resource: str, *, owned: bool = True) -> str:
        _, partition, _, _, number, _ = self.caller.split(":", 5)
        region = "" if service in ("iam", "s3") else self.region
        return f"arn:{partition}:{service}:{region}:{number if owned else ''}:{resource}"

    def instances(self, cluster: str, states: Sequence[str], kind: str = "*") -> list[Any]:
        wanted = {
            f"tag:{CLUSTER_TAG}": [cluster],
            "tag:ray-node-type": [kind],
            "instance-state-name": list(states),
        }
        pages = self.client("ec2").get_paginator("describe_instances")
        return list(pages.paginate(Filters=filters(wanted)).search("Reservations[].Instances[]"))

    def head(self, cluster: str) -> Any:
        if heads := self.instances(cluster, ["pending", "running"], "head"):
            return heads[0]
        raise InputError(f"The cluster '{cluster}' has no head in {self.region}. Run `ray up`.")


def filters(wanted: dict[str, list[str]]) -> list[dict[str, Any]]:
    return [{"Name": name, "Values": values} for name, values in wanted.items()]


def error_code(error: exceptions.ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")


@contextmanager
def ignoring(*codes: str) -> Iterator[None]:
    try:
        yield
    except exceptions.ClientError as error:
        if error_code(error) not in codes:
            raise


@contextmanager
def explaining_failures() -> Iterator[None]:
    try:
        yield
    except (exceptions.NoCredentialsError, exceptions.PartialCredentialsError) as error:
        raise InputError(f"No AWS credentials were found. {_LOG_IN}") from error
    except (exceptions.ProfileNotFound, exceptions.TokenRetrievalError) as error:
        raise InputError(f"{error}. {_LOG_IN}") from error
    except exceptions.BotoCoreError as error:
        raise RunError(f"AWS: {error}") from error
    except exceptions.ClientError as error:
        if error_code(error) in _BAD_CREDENTIALS:
            raise InputError(
                f"AWS refuses these credentials ({error_code(error)}), or the region is not "
                f"enabled in the account. {_LOG_IN}"
            ) from error
        if error_code(error) in _DENIALS:
            raise InputError(
                f"These AWS credentials may not call {error.operation_name}. Use others, or ask "
                "the account's administrator to allow it."
            ) from error
        raise RunError(f"AWS: {error}") from error
