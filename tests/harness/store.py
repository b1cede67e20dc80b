"""MinIO as the S3 store."""

import os
from collections.abc import Mapping, Sequence
from http.client import HTTPConnection
from pathlib import Path

import minio
from minio.credentials.providers import StaticProvider

from harness.paths import TOOLS
from harness.server import Server

ACCESS_KEY = "ottla-test-key"
SECRET_KEY = "ottla-test-secret"
REGION = "us-east-1"


class Minio(Server):
    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        self._client = minio.Minio(
            self.address, ACCESS_KEY, SECRET_KEY, secure=False, region=REGION
        )

    def credentials(self) -> dict[str, str]:
        """The variables that point an S3 client here, and so never at the real AWS."""
        return {
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_REGION": REGION,
            "AWS_ENDPOINT_URL": f"http://{self.address}",
        }

    def read_only_credentials(self, bucket: str) -> dict[str, str]:
        """Like `credentials`, with new keys that can only list and read one bucket."""
        root = StaticProvider(ACCESS_KEY, SECRET_KEY)
        admin = minio.MinioAdmin(endpoint=self.address, credentials=root, secure=False)
        allowed = {
            "Effect": "Allow",
            "Action": ["s3:ListBucket", "s3:GetObject"],
            "Resource": [f"arn:aws:s3:::{bucket}", f"arn:aws:s3:::{bucket}/*"],
        }
        key, secret = "ottla-reader-key", "ottla-reader-secret"
        policy = {"Version": "2012-10-17", "Statement": [allowed]}
        admin.add_service_account(access_key=key, secret_key=secret, policy=policy)
        return self.credentials() | {"AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": secret}

    def create_bucket(self, bucket: str) -> None:
        self._client.make_bucket(bucket)

    def objects(self, bucket: str, suffix: str = "") -> dict[str, int]:
        """The size of each object whose key ends with `suffix`."""
        return {
            found.object_name: found.size or 0
            for found in self._client.list_objects(bucket, recursive=True)
            if found.object_name and found.object_name.endswith(suffix)
        }

    def read(self, bucket: str, key: str) -> bytes | None:
        try:
            return self._client.get_object(bucket, key).data
        except minio.S3Error as error:
            if error.code != "NoSuchKey":
                raise
            return None

    def signed_url(self, bucket: str, key: str) -> str:
        """Lets a plain HTTP client read the object."""
        return self._client.presigned_get_object(bucket, key)

    def unfinished_uploads(self) -> dict[str, int]:
        """The number of parts in each multipart upload that is neither completed nor aborted.

        MinIO's API lists these reliably only for a given key, so this looks at its disk.
        """
        root = self.data / ".minio.sys/multipart"
        uploads: dict[str, int] = {}
        # Unlike a glob, the walk passes over folders that vanish under it.
        for folder, _, files in os.walk(root):
            match Path(folder).relative_to(root).parts:
                case (_, upload, *_):
                    parts = sum(name.removeprefix("part.").isdigit() for name in files)
                    uploads[upload] = uploads.get(upload, 0) + parts
        return uploads

    def _command(self) -> Sequence[str | Path]:
        return [TOOLS / "bin/minio", "server", "--quiet", "--address", self.address, self.data]

    def _environment(self) -> Mapping[str, str]:
        return {
            "PATH": os.environ["PATH"],
            "HOME": str(self.directory),
            "MINIO_ROOT_USER": ACCESS_KEY,
            "MINIO_ROOT_PASSWORD": SECRET_KEY,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
        }

    def _is_ready(self) -> bool:
        connection = HTTPConnection(self.address, timeout=5)
        try:
            connection.request("GET", "/minio/health/cluster")
            return connection.getresponse().status == 200
        except OSError:
            return False
        finally:
            connection.close()
