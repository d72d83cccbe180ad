"""Prints the interpreter of the pinned virtualenv, installing it if need be."""

import sys
from pathlib import Path

from interop import cache

REQUIREMENTS = Path(__file__).with_name("requirements.txt")


def interpreter() -> Path:
    def install(folder: Path) -> None:
        cache.run([sys.executable, "-m", "venv", folder])
        cache.run([folder / "bin/python", "-m", "pip", "install", "-r", REQUIREMENTS])

    recipe = sys.version + REQUIREMENTS.read_text()
    return cache.installed("python", recipe, install) / "bin/python"


if __name__ == "__main__":
    try:
        print(interpreter())
    except cache.SetupError as error:
        sys.exit(str(error))
