"""Install the programs that tests and benchmarks run, from conda-forge.

Usage: install_tools.py FOLDER TOOL...
Each tool gets a prefix of its own, FOLDER/TOOL, and is installed once.
"""

import asyncio
import os
import shutil
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve

TOOLS: dict[str, list[str]] = {
    "terraform-1.5": ["terraform ==1.5.7"],
    "terraform-1.15": ["terraform ==1.15.5"],
    "opentofu": ["opentofu ==1.11.5"],
    "providers": [
        "terraform-provider-archive ==2.8.0",
        "terraform-provider-aws ==6.46.0",
        "terraform-provider-local ==2.9.0",
        "terraform-provider-random ==3.9.0",
        "terraform-provider-tls ==4.3.0",
    ],
    "catalog-providers": [
        "terraform-provider-azurerm ==4.74.0",
        "terraform-provider-google ==7.33.0",
        "terraform-provider-kubernetes ==3.1.0",
    ],
    "terragrunt": ["terragrunt ==1.0.6"],
    "pipelines": ["actionlint ==1.7.12", "jq ==1.8.2", "shellcheck"],
    "tflint": ["tflint ==0.62.1"],
    "checkov": ["checkov ==3.2.489"],
    "azurerm": ["terraform-provider-azurerm ==4.74.0"],
    "nodejs": ["nodejs 22.*"],
    "aws-cli": ["awscli 2.*"],
    "trivy": ["trivy ==0.70.0"],
    "postgresql": ["postgresql 18.*"],
    "minio": ["minio-server ==2025.01.20.14.49.07"],
    "vault": ["vault ==2.0.1"],
    "traefik": ["traefik ==3.7.1"],
    "prometheus": ["prometheus ==2.34.0"],
    "nextest": ["cargo-nextest ==0.9.132"],
    "linters": ["ruff", "mypy", "shellcheck", "cargo-deny ==0.19.0"],
}


def mirror_for_opentofu(prefix: Path) -> None:
    """OpenTofu looks under its own host name, and follows no link at that level."""
    plugins = prefix / "plugins"
    source, mirror = plugins / "registry.terraform.io", plugins / "registry.opentofu.org"
    shutil.copytree(source, mirror, copy_function=os.link)


async def install_tool(folder: Path, tool: str) -> None:
    prefix = folder / tool
    stamp = prefix / ".installed"
    wanted = "\n".join(TOOLS[tool])
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing {', '.join(TOOLS[tool])}", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    records = await solve(["conda-forge"], TOOLS[tool], virtual_packages=VirtualPackage.detect())
    await install(records, prefix, cache_dir=folder / "packages", show_progress=False)
    if tool in ("providers", "azurerm"):
        mirror_for_opentofu(prefix)
    stamp.write_text(wanted)


async def main(folder: str, *tools: str) -> None:
    for tool in tools:
        await install_tool(Path(folder), tool)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
