import subprocess

import pytest
from product import ROOT


class Authority:
    """A folder of certificates, from the script that the manual names."""

    def __init__(self, folder, *hosts):
        subprocess.run([ROOT / "examples/cluster/make_certificates.sh", folder, *hosts], check=True)
        self.folder = folder
        self.ca = folder / "ca.pem"

    def pair(self, host):
        return [str(self.folder / f"{host}.pem"), str(self.folder / f"{host}.key")]

    def flags(self, host="127.0.0.1"):
        certificate, key = self.pair(host)
        return [f"--tls-cert={certificate}", f"--tls-key={key}", f"--tls-ca={self.ca}"]


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    hosts = ["127.0.0.1", "localhost", *(f"10.77.{number}.2" for number in range(1, 5))]
    return Authority(tmp_path_factory.mktemp("it's ours"), *hosts)


@pytest.fixture(scope="session")
def other_authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("theirs"), "127.0.0.1")
