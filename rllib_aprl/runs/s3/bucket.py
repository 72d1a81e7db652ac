"""The few calls that are made to S3, with their failures put into words."""

import hashlib
import mimetypes
import os
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import boto3
import botocore.session
from botocore import UNSIGNED, exceptions
from botocore.config import Config

from rllib_aprl import files, machine
from rllib_aprl.errors import InputError, RunError
from rllib_aprl.runs.s3.address import S3Address, is_safe_key

_PATIENCE = Config(connect_timeout=10, retries={"mode": "standard"})
_BAD_CREDENTIALS = ("ExpiredToken", "InvalidAccessKeyId", "InvalidToken", "SignatureDoesNotMatch")
_LOG_IN = "Run `aws configure` or `aws sso login`, or set AWS_PROFILE."


class DeniedError(InputError):
    """The credentials are sound, and may not do this."""


def digest(content: bytes) -> str:
    """An object with this tag has this content. So may one with any other: KMS gives its own."""
    return hashlib.md5(content, usedforsecurity=False).hexdigest()


class Prefix:
    """The objects at or below an address, by their names relative to it: a `Store`."""

    appends = False

    def __init__(self, address: S3Address, anonymous: bool = False) -> None:
        self.address = address
        with self._explained():
            self._client = _client(anonymous)

    def tags(self) -> dict[str, str]:
        """Each changes when its object does. Objects that could not be files are passed over."""
        with self._explained():
            pages = self._client.get_paginator("list_objects_v2").paginate(
                Bucket=self.address.bucket, Prefix=self.address.key
            )
            return {
                name: item["ETag"].strip('"')
                for page in pages
                for item in page.get("Contents", ())
                if is_safe_key(item["Key"])
                and (name := self.address.name_of(item["Key"])) is not None
            }

    def tag(self, name: str) -> str | None:
        """By a listing, which tells a missing object from a forbidden one."""
        key = self.address.key_of(name)
        with self._explained():
            reply = self._client.list_objects_v2(Bucket=self.address.bucket, Prefix=key, MaxKeys=1)
        found = (item for item in reply.get("Contents", ()) if item["Key"] == key)
        return next((item["ETag"].strip('"') for item in found), None)

    def read(self, name: str) -> tuple[bytes, str] | None:
        with self._explained():
            try:
                reply = self._client.get_object(**self._object(name))
            except self._client.exceptions.NoSuchKey:
                return None
            with closing(reply["Body"]) as body:
                return body.read(), reply["ETag"].strip('"')

    def write(self, name: str, content: bytes, offset: int = 0) -> str:
        kind = mimetypes.guess_type(self.address.key_of(name))[0] or "application/octet-stream"
        with self._explained():
            reply = self._client.put_object(**self._object(name), Body=content, ContentType=kind)
        return str(reply["ETag"]).strip('"')

    def delete(self, name: str) -> None:
        with self._explained():
            self._client.delete_object(**self._object(name))

    def check_writable(self) -> None:
        probe = f".{uuid.uuid4().hex}{files.ASIDE_SUFFIX}"
        self.write(probe, b"")
        self.delete(probe)

    def _object(self, name: str) -> dict[str, str]:
        return {"Bucket": self.address.bucket, "Key": self.address.key_of(name)}

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (exceptions.NoCredentialsError, exceptions.PartialCredentialsError) as error:
            raise InputError(
                f"No AWS credentials were found for {self.address}. {_LOG_IN} A public bucket "
                "needs none: rllib_aprl pull --anonymous"
            ) from error
        except (exceptions.ProfileNotFound, exceptions.TokenRetrievalError) as error:
            raise InputError(f"{error}. {_LOG_IN}") from error
        except exceptions.ClientError as error:
            raise self._refusal(error) from error
        except exceptions.BotoCoreError as error:
            raise RunError(f"S3 failed at {self.address}: {str(error).rstrip('.')}.") from error

    def _refusal(self, error: exceptions.ClientError) -> Exception:
        code = error.response.get("Error", {}).get("Code", "")
        if code == "NoSuchBucket":
            return InputError(
                f"There is no bucket '{self.address.bucket}'. Check the name, or make it with: "
                f"aws s3 mb s3://{self.address.bucket}"
            )
        if code in _BAD_CREDENTIALS:
            return InputError(f"AWS refuses these credentials ({code}). {_LOG_IN}")
        if code in ("AccessDenied", "403"):
            return DeniedError(f"S3 does not allow you {error.operation_name} at {self.address}.")
        return RunError(f"S3 failed at {self.address}: {str(error).rstrip('.')}.")


def _client(anonymous: bool) -> Any:
    session = botocore.session.get_session()
    asked_for = os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() == "false"
    if not (asked_for or machine.is_cluster_head()):
        # It would ask the instance metadata address, which only a cluster's node should.
        session.get_component("credential_provider").remove("iam-role")
    config = _PATIENCE.merge(Config(signature_version=UNSIGNED)) if anonymous else _PATIENCE
    return boto3.Session(botocore_session=session).client("s3", config=config)
