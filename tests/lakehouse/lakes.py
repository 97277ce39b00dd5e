"""A table as unskew sees it, and as `deltalake` or `pyiceberg` does. In a statement, `@t` stands for its name."""

import json
import subprocess

import boto3
import deltalake
import pyarrow as pa
from product import BINARY
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.table import StaticTable
from s3 import KEY, NO_CREDENTIALS, SECRET, Bucket, environment


def in_order(rows):
    return sorted(rows, key=repr)


def tuples(table):
    return in_order(tuple(row.values()) for row in table.to_pylist())


class Lake:
    env = NO_CREDENTIALS
    flags = ()

    def start(self, sql, *flags):
        command = [BINARY, "sql", "--format=json", sql.replace("@t", self.name), *self.flags, *map(str, flags)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env=self.env, cwd=self.folder, text=True, **pipes)

    def run(self, sql, *flags):
        """The last result's rows."""
        process = self.start(sql, *flags)
        output, message = process.communicate(timeout=200)
        assert process.returncode == 0, f"{sql}: {message}"
        return [tuple(json.loads(line).values()) for line in output.splitlines()]

    def refusal(self, sql, *flags):
        process = self.start(sql, *flags)
        _, message = process.communicate(timeout=200)
        assert process.returncode == 1 and "panicked" not in message, f"{sql}: {message}"
        return message

    def profile(self, sql, *flags):
        self.run(sql, "--profile=profile.json", *flags)
        return json.loads((self.folder / "profile.json").read_text())

    def create(self, rest, *flags):
        self.run(f"CREATE TABLE @t {rest}", *flags)

    def rows(self, version=None, *flags):
        """Those on which both readers agree."""
        pinned = "" if version is None else f"VERSION AS OF {version}"
        ours = in_order(self.run(f"SELECT * FROM @t {pinned}", *flags))
        assert ours == tuples(self.read(version))
        return ours


class DeltaOnDisk(Lake):
    options = None

    def __init__(self, folder):
        self.folder = folder
        self.path = str(folder / "t")

    @property
    def name(self):
        return f"delta.`{self.path}`"

    def table(self, version=None):
        return deltalake.DeltaTable(self.path, version=version, storage_options=self.options)

    def read(self, version=None):
        return pa.table(
            deltalake.QueryBuilder().register("t", self.table(version)).execute("SELECT * FROM t").read_all()
        )

    def version(self):
        return self.table().version()

    def files(self):
        return set(self.table().file_uris())

    def append(self, rows, **options):
        deltalake.write_deltalake(self.path, rows, mode="append", storage_options=self.options, **options)

    def delete(self, condition):
        self.table().delete(condition)

    def upsert(self, rows):
        merge = self.table().merge(rows, "t.id = s.id", source_alias="s", target_alias="t")
        merge.when_matched_update_all().when_not_matched_insert_all().execute()


class DeltaInS3(DeltaOnDisk):
    def __init__(self, folder, server, bucket, proxy, _):
        self.folder, self.proxy, self.env = folder, proxy, environment(proxy.url)
        self.path = f"{Bucket(server, bucket).url}/t"
        self.options = {
            "endpoint_url": server.url,
            "access_key_id": KEY,
            "secret_access_key": SECRET,
            "region": "us-east-1",
            "allow_http": "true",
        }


class IcebergOnDisk(Lake):
    properties = {}

    def __init__(self, folder):
        self.folder = folder
        self.path = str(folder / "t")

    @property
    def name(self):
        return f"iceberg.`{self.path}`"

    def metadata_files(self):
        return [path.name for path in (self.folder / "t/metadata").glob("v*.metadata.json")]

    def table(self):
        return StaticTable.from_metadata(
            f"{self.path}/metadata/v{len(self.metadata_files())}.metadata.json", self.properties
        )

    def read(self, version=None):
        return self.table().scan(snapshot_id=version).to_arrow()

    def version(self):
        return self.table().metadata.current_snapshot_id

    def files(self):
        return {task.file.file_path for task in self.table().scan().plan_files()}


def file_properties(server):
    return {
        "s3.endpoint": server.url,
        "s3.access-key-id": KEY,
        "s3.secret-access-key": SECRET,
        "s3.region": "us-east-1",
    }


class IcebergInS3(IcebergOnDisk):
    def __init__(self, folder, server, bucket, proxy, _):
        self.folder, self.proxy, self.env = folder, proxy, environment(proxy.url)
        self.bucket = Bucket(server, bucket)
        self.path = f"{self.bucket.url}/t"
        self.properties = file_properties(server)

    def metadata_files(self):
        return [key for key in self.bucket.keys(self.path.split("/", 3)[3] + "/") if key.endswith(".metadata.json")]


class IcebergInCatalog(IcebergOnDisk):
    name = "lake.sales.t"

    def __init__(self, folder, server, bucket, proxy, catalog_proxy):
        self.folder, self.proxy, self.catalog_proxy, self.env = folder, proxy, catalog_proxy, environment(proxy.url)
        keys = {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET, "region_name": "us-east-1"}
        boto3.client("s3tables", endpoint_url=server.url, **keys).create_table_bucket(name=bucket)
        self.settings = {"type": "rest", "uri": catalog_proxy.url, "prefix": bucket}
        direct = self.settings | {"uri": f"http://127.0.0.1:{server.catalog_port}"} | file_properties(server)
        self.catalog = RestCatalog("lake", **direct)
        self.catalog.create_namespace("sales")

    @property
    def flags(self):
        return [f"--conf=spark.sql.catalog.lake.{key}={value}" for key, value in self.settings.items()]

    def table(self):
        return self.catalog.load_table(self.name.partition(".")[2])

    def append(self, rows):
        self.table().append(rows)

    def delete(self, condition):
        self.table().delete(condition)

    def upsert(self, rows):
        self.table().upsert(rows, join_cols=["id"])
