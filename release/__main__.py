"""Builds the archive, the .deb, the .rpm and the wheel into target/dist, and tries each."""

import hashlib
import shutil

from interop.server import scratch_folder
from interop.workspace import ROOT
from release import binary, packages
from release.check import check


def main() -> None:
    program, out = binary.build(), ROOT / "target/dist"
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir(parents=True)
    with scratch_folder("release") as folder, (out / "SHA256SUMS").open("w") as sums:
        packages.lay_out(program, folder / "root/usr")
        for build in (packages.archive, packages.deb, packages.rpm, packages.wheel):
            package = build(folder / "root", out)
            check(package)
            print(hashlib.sha256(package.read_bytes()).hexdigest(), "", package.name, file=sums)
            print(f"{package}: {package.stat().st_size / 1e6:.0f} MB, ran its job")


if __name__ == "__main__":
    main()
