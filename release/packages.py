"""One tree of files as an archive, a .deb, an .rpm and a wheel."""

import base64
import hashlib
import shutil
import subprocess
import tarfile
import tomllib
import zipfile
from pathlib import Path

from interop import cache
from interop.workspace import ROOT
from release.binary import GLIBC, MACHINE

_PACKAGE = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]
VERSION: str = _PACKAGE["version"]
LICENSE: str = _PACKAGE["license"]
SUMMARY = "Moves data into, across and out of a Hadoop lake, with no JVM"

_COMPLETIONS = {
    "bash": "bash-completion/completions/howdah",
    "fish": "fish/vendor_completions.d/howdah.fish",
    "zsh": "zsh/site-functions/_howdah",
}


def lay_out(program: Path, prefix: Path) -> None:
    """Fills a folder that stands for /usr or /usr/local."""

    def new(path: str) -> Path:
        (prefix / path).parent.mkdir(parents=True, exist_ok=True)
        return prefix / path

    shutil.copy(program, new("bin/howdah"))
    for shell, path in _COMPLETIONS.items():
        new(f"share/{path}").write_bytes(subprocess.check_output([program, "completions", shell]))
    subprocess.check_call([program, "man", prefix / "share/man/man1"])
    unit = "howdah-agent.service"
    shutil.copy(ROOT / "examples/agent" / unit, new(f"lib/systemd/system/{unit}"))
    for name in ("README.md", "CHANGELOG.md", "LICENSE"):
        shutil.copy(ROOT / name, new(f"share/doc/howdah/{name}"))
    for name in ("docs", "examples"):
        shutil.copytree(ROOT / name, prefix / "share/doc/howdah" / name)


def archive(root: Path, out: Path) -> Path:
    name = f"howdah-{VERSION}-linux-{MACHINE}"

    def as_root(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        return entry.replace(uid=0, gid=0, uname="root", gname="root", deep=False)

    with tarfile.open(out / f"{name}.tar.gz", "w:gz", compresslevel=6) as file:
        file.add(root / "usr", name, filter=as_root)
    return out / f"{name}.tar.gz"


def deb(root: Path, out: Path) -> Path:
    architecture = {"x86_64": "amd64", "aarch64": "arm64"}[MACHINE]
    package = out / f"howdah_{VERSION}_{architecture}.deb"
    (root / "DEBIAN").mkdir()
    (root / "DEBIAN/control").write_text(
        f"Package: howdah\nVersion: {VERSION}\nArchitecture: {architecture}\nSection: database\n"
        "Priority: optional\nMaintainer: The howdah project\nSuggests: libgssapi-krb5-2\n"
        f"Depends: libc6 (>= {GLIBC}), libgcc1\nDescription: {SUMMARY}\n"
    )
    tool = cache.require("dpkg-deb", "install dpkg")
    # Old systems read no zstd.
    cache.run([tool, "--root-owner-group", "-Zgzip", "-z6", "--build", root, package])
    shutil.rmtree(root / "DEBIAN")
    return package


def rpm(root: Path, out: Path) -> Path:
    files = sorted(f"/{path.relative_to(root)}" for path in root.rglob("*") if path.is_file())
    spec = root.with_name("howdah.spec")
    spec.write_text(
        # Old systems read no zstd, and the files are already as they should be.
        "%define _binary_payload w6.gzdio\n%define __os_install_post %{nil}\n"
        "%define _build_id_links none\n%define _build_name_fmt %%{NVRA}.rpm\n"
        f"Name: howdah\nVersion: {VERSION}\nRelease: 1\nLicense: {LICENSE}\nSummary: {SUMMARY}\n"
        f"%description\n{SUMMARY}.\n%install\ncp -a '{root}/usr' %{{buildroot}}/\n"
        "%files\n%defattr(-,root,root)\n" + "\n".join(files) + "\n"
    )
    folders = [f"--define=_topdir {root.with_name('rpm')}", f"--define=_rpmdir {out}"]
    cache.run([cache.require("rpmbuild", "install rpm"), "-bb", *folders, spec])
    return out / f"howdah-{VERSION}-1.{MACHINE}.rpm"


def wheel(root: Path, out: Path) -> Path:
    """It holds no Python: pip puts the binary beside the environment's own programs."""
    tag = f"py3-none-manylinux_{GLIBC.replace('.', '_')}_{MACHINE}"
    name = f"howdah-{VERSION}"
    metadata = f"Metadata-Version: 2.1\nName: howdah\nVersion: {VERSION}\nSummary: {SUMMARY}\n"
    files = {
        f"{name}.data/scripts/howdah": (root / "usr/bin/howdah").read_bytes(),
        f"{name}.dist-info/METADATA": f"{metadata}License: {LICENSE}\n".encode(),
        f"{name}.dist-info/LICENSE": (ROOT / "LICENSE").read_bytes(),
        f"{name}.dist-info/WHEEL": (
            f"Wheel-Version: 1.0\nGenerator: howdah\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
        ),
    }
    record = ""
    for path, content in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
        record += f"{path},sha256={digest},{len(content)}\n"
    files[f"{name}.dist-info/RECORD"] = f"{record}{name}.dist-info/RECORD,,\n".encode()
    with zipfile.ZipFile(out / f"{name}-{tag}.whl", "w") as file:
        for path, content in files.items():
            entry = zipfile.ZipInfo(path)
            entry.external_attr = (0o100755 if "/scripts/" in path else 0o100644) << 16
            file.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return out / f"{name}-{tag}.whl"
