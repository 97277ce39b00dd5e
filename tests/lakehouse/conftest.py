"""An S3 server with an Iceberg REST catalog, and a table in each place where one can lie."""

import uuid

import pytest
from lakes import DeltaInS3, DeltaOnDisk, IcebergInCatalog, IcebergInS3, IcebergOnDisk
from product import running_cluster
from proxy import proxying
from s3 import NO_CREDENTIALS, serving_s3

LAKES = {
    "delta": DeltaOnDisk,
    "iceberg": IcebergOnDisk,
    "delta in s3": DeltaInS3,
    "iceberg in s3": IcebergInS3,
    "catalog": IcebergInCatalog,
}


@pytest.fixture(scope="session")
def lake_server(tmp_path_factory):
    with serving_s3(tmp_path_factory.mktemp("lake"), has_catalog=True) as server:
        yield server


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("blocks"), env=NO_CREDENTIALS) as url:
        yield f"--cluster={url}"


@pytest.fixture(params=["delta", "iceberg"])
def lake(request, tmp_path):
    kind = LAKES[request.param]
    if kind in (DeltaOnDisk, IcebergOnDisk):
        yield kind(tmp_path)
        return
    server = request.getfixturevalue("lake_server")
    with proxying(server.port) as proxy, proxying(server.catalog_port) as catalog_proxy:
        yield kind(tmp_path, server, f"lake-{uuid.uuid4().hex[:8]}", proxy, catalog_proxy)


@pytest.fixture
def delta(tmp_path):
    return DeltaOnDisk(tmp_path)


@pytest.fixture
def iceberg(tmp_path):
    return IcebergOnDisk(tmp_path)
