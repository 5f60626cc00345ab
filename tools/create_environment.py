#!/usr/bin/env python3
"""Installs conda-forge packages in a prefix. tools/setup uses it where micromamba is absent, with the same options."""

import argparse
import asyncio

import rattler


async def create_environment(arguments: argparse.Namespace) -> None:
    platform = rattler.Subdir(arguments.platform) if arguments.platform else rattler.Subdir.current()
    records = await rattler.solve(
        ["conda-forge"],
        arguments.specs,
        platforms=[platform, "noarch"],
        virtual_packages=rattler.VirtualPackage.detect(rattler.VirtualPackageOverrides.from_env()),
    )
    if arguments.no_deps:
        names = {spec.partition("=")[0] for spec in arguments.specs}
        records = [record for record in records if record.name.normalized in names]
    await rattler.install(
        records, arguments.prefix, platform=platform, execute_link_scripts=not arguments.platform, show_progress=False
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prefix", required=True)
    parser.add_argument("--platform")
    parser.add_argument("--no-deps", action="store_true")
    parser.add_argument("specs", nargs="+")
    asyncio.run(create_environment(parser.parse_args()))
