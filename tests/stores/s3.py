"""SeaweedFS as an S3 server on loopback, and a test's own view of it."""

import json
import re
import subprocess
from contextlib import contextmanager, suppress

import boto3
from botocore.config import Config
from product import ROOT, await_port, free_port

KEY = "unskew-test-key"
SECRET = "unskew-test-secret"
# A second user, for tests of whose credentials are used.
OTHER_KEY = "unskew-other-key"
OTHER_SECRET = "unskew-other-secret"
OTHER_USER = {"access.key": OTHER_KEY, "secret.key": OTHER_SECRET}
# The one bucket that takes unsigned requests.
PUBLIC = "public"


def conf(entries):
    """Flags that set Hadoop's keys for S3."""
    return [f"--conf=spark.hadoop.fs.s3a.{key}={value}" for key, value in entries.items()]


def scope(request):
    """The access key and region that a request is signed with."""
    found = re.search(r"Credential=([^/]+)/\d+/([^/]+)/", request.headers.get("authorization", ""))
    return found.groups() if found else (None, None)


def users(proxy):
    return {scope(request)[0] for request in proxy.requests}


def environment(endpoint):
    """The whole environment of an `unskew` process, so that it finds no credentials of whoever runs the tests."""
    return {"AWS_ENDPOINT_URL": endpoint, "AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET} | NO_CREDENTIALS


NO_CREDENTIALS = {"AWS_EC2_METADATA_DISABLED": "true", "HOME": "/nonexistent", "TZ": "UTC"}


def identity(key, secret):
    credentials = [{"accessKey": key, "secretKey": secret}]
    return {"name": key, "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}


class Server:
    def __init__(self, port, catalog_port):
        self.port = port
        self.catalog_port = catalog_port
        self.url = f"http://127.0.0.1:{port}"
        self.client = boto3.client(
            "s3",
            endpoint_url=self.url,
            aws_access_key_id=KEY,
            aws_secret_access_key=SECRET,
            region_name="us-east-1",
            config=Config(s3={"addressing_style": "path"}, request_checksum_calculation="when_required", proxies={}),
        )


@contextmanager
def serving_s3(folder, has_catalog=False):
    catalog_port = free_port() if has_catalog else 0
    anyone = {"name": "anonymous", "actions": [f"{action}:{PUBLIC}" for action in ["Read", "Write", "List"]]}
    identities = [identity(KEY, SECRET), identity(OTHER_KEY, OTHER_SECRET), anyone]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    command = [ROOT / "target/tools/programs/bin/weed", "server", "-s3", "-s3.config=s3.json", "-dir=."]
    command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", f"-s3.port.iceberg={catalog_port}"]
    # Each bucket takes volumes of its own.
    command += ["-master.volumeSizeLimitMB=64", "-volume.max=5000"]
    ports = {service: free_port() for service in ["master", "volume", "filer", "s3"]}
    for service, port in ports.items():
        command += [f"-{service}.port={port}", f"-{service}.port.grpc={port + 1}"]

    with open(folder / "log", "w") as log, subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process:
        try:
            await_port(ports["s3"], process)
            server = Server(ports["s3"], catalog_port)
            # The first write waits until the storage behind the port is up.
            Bucket(server, PUBLIC).put("first", b"1")
            yield server
        finally:
            process.kill()


class Bucket:
    """A bucket, made if it is missing, and reached without the proxy."""

    def __init__(self, server, name):
        self.client = server.client
        self.name = name
        self.url = f"s3://{name}"
        with suppress(self.client.exceptions.BucketAlreadyExists, self.client.exceptions.BucketAlreadyOwnedByYou):
            self.client.create_bucket(Bucket=name)

    def put(self, key, body):
        self.client.put_object(Bucket=self.name, Key=key, Body=body)

    def get(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def delete(self, key):
        self.client.delete_object(Bucket=self.name, Key=key)

    def keys(self, prefix=""):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=prefix)
        return sorted(entry["Key"] for page in pages for entry in page.get("Contents", []))

    def open_uploads(self):
        """The keys of the multipart uploads that were neither completed nor aborted."""
        uploads = self.client.list_multipart_uploads(Bucket=self.name).get("Uploads", [])
        return sorted(upload["Key"] for upload in uploads)
