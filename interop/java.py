"""The machine's JDK, and the small Java programs under interop/jvm."""

from pathlib import Path

from interop import cache

SOURCES = Path(__file__).with_name("jvm")

_JDK = "install a JDK, version 17"
_OPENED = ("java.io", "java.lang", "java.net", "java.nio", "java.util", "sun.nio.ch")


def compiled(source: Path, classpath: str) -> Path:
    """The folder of the classes in `source`, which is compiled on first use."""

    def compile_into(folder: Path) -> None:
        javac = cache.require("javac", _JDK)
        cache.run([javac, "-proc:none", "-cp", classpath, "-d", folder, source])

    return cache.installed(source.stem, classpath + source.read_text(), compile_into)


def command(source: Path, classpath: str, *options: str) -> list[str]:
    """The command line that runs the class in `source`.

    interop/jvm comes first on the classpath, for its logging settings and the core-site.xml
    that FsShell insists on.
    """
    classes = compiled(source, classpath)
    return [
        cache.require("java", _JDK),
        *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in _OPENED),
        "-XX:+UseParallelGC",
        "-Djava.net.preferIPv4Stack=true",
        *options,
        "-cp",
        f"{classes}:{SOURCES}:{classpath}",
        source.stem,
    ]
