"""A real S3 server: SeaweedFS, which honours If-None-Match."""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from interop import tools
from interop.server import LOOPBACK, free_ports, listening, running, scratch_folder

BUCKET = "howdah"
ACCESS_KEY = "howdah-test"
SECRET_KEY = "howdah-test-secret"
REGION = "us-east-1"

_IDENTITY = {
    "name": "test",
    "credentials": [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}],
    "actions": ["Admin", "Read", "List", "Tagging", "Write"],
}
_PORT_FLAGS = [
    f"-{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")
]


class S3:
    """A running server with one bucket. Its methods use boto3, and take keys or full URIs."""

    def __init__(self, port: int) -> None:
        self.endpoint = f"http://{LOOPBACK}:{port}"
        self.uri = f"s3://{BUCKET}"
        self.env = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ALLOW_HTTP": "true",
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_REGION": REGION,
        }
        self.client = boto3.client(
            "s3",
            endpoint_url=self.endpoint,
            aws_access_key_id=ACCESS_KEY,
            aws_secret_access_key=SECRET_KEY,
            region_name=REGION,
            config=Config(s3={"addressing_style": "path"}, proxies={}, defaults_mode="legacy"),
        )

    @classmethod
    @contextmanager
    def start(cls) -> Iterator[Self]:
        weed = tools.conda("seaweedfs", "4.18") / "bin/weed"
        ports = free_ports(len(_PORT_FLAGS))
        with scratch_folder("s3") as folder:
            (folder / "s3.json").write_text(json.dumps({"identities": [_IDENTITY]}))
            argv: list[str | Path] = [
                weed,
                "server",
                f"-dir={folder}",
                f"-ip={LOOPBACK}",
                f"-ip.bind={LOOPBACK}",
                *(f"{flag}={port}" for flag, port in zip(_PORT_FLAGS, ports, strict=True)),
                "-master.telemetry=false",
                "-master.peers=none",
                "-volume.max=64",
                "-volume.minFreeSpace=100MiB",
                f"-filer.localSocket={folder}/filer.sock",
                "-s3",
                "-s3.config=s3.json",
                "-s3.port.iceberg=0",
                f"-s3.localSocket={folder}/s3.sock",
            ]
            with running("SeaweedFS", argv, folder, env={"HOME": str(folder)}) as server:
                s3 = cls(ports[0])
                server.wait_until(lambda: listening(ports[0]) and s3._make_bucket())
                yield s3

    def scratch(self) -> str:
        """The URI of a prefix that holds nothing."""
        return f"{self.uri}/{uuid.uuid4().hex[:12]}"

    def read(self, key: str) -> bytes:
        return bytes(self.client.get_object(Bucket=BUCKET, Key=self._key(key))["Body"].read())

    def write(self, key: str, content: bytes) -> None:
        self.client.put_object(Bucket=BUCKET, Key=self._key(key), Body=content)

    def files(self, folder: str) -> dict[str, bytes]:
        """The content of every object below a prefix, by relative path."""
        prefix = self._key(folder).rstrip("/") + "/"
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=prefix)
        keys = [entry["Key"] for page in pages for entry in page.get("Contents", [])]
        return {key.removeprefix(prefix): self.read(key) for key in keys if not key.endswith("/")}

    def _key(self, key: str) -> str:
        return key.removeprefix(f"{self.uri}/")

    def _make_bucket(self) -> bool:
        """Whether the bucket takes writes, which it does a moment after the port opens."""
        try:
            if not self.client.list_buckets()["Buckets"]:
                self.client.create_bucket(Bucket=BUCKET)
            self.write("ready", b"ready")
            self.client.delete_object(Bucket=BUCKET, Key="ready")
        except (BotoCoreError, ClientError):
            return False
        return True
