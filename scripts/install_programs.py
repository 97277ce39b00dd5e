"""Installs packages from conda-forge into a folder, without needing conda."""

import asyncio
import sys

from rattler import VirtualPackage, install, solve


async def main(folder: str, names: list[str]) -> None:
    packages = await solve(["conda-forge"], names, virtual_packages=VirtualPackage.detect())
    await install(packages, target_prefix=folder, show_progress=False)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], sys.argv[2:]))
