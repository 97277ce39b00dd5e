"""Installs SeaweedFS from conda-forge into a folder, without needing conda. The S3 tests start it on loopback."""

import asyncio
import sys

from rattler import VirtualPackage, install, solve


async def main(folder: str) -> None:
    packages = await solve(["conda-forge"], ["seaweedfs"], virtual_packages=VirtualPackage.detect())
    await install(packages, target_prefix=folder, show_progress=False)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
