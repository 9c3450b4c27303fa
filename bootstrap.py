"""Create .venv with the Python that .python-version names, and install the project into it.

Any Python 3.10 or later can run this script. uv finds or downloads the named version.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

PROJECT_DIRECTORY = Path(__file__).resolve().parent
ENVIRONMENT_DIRECTORY = PROJECT_DIRECTORY / ".venv"
SCRIPTS_NAME = "Scripts" if sys.platform == "win32" else "bin"


def run_command(*arguments: str | Path) -> None:
    """Run a command in the project's directory, and exit with its status if it fails."""
    status = subprocess.call(arguments, cwd=PROJECT_DIRECTORY, stdout=sys.stderr)
    if status:
        sys.exit(status)


def install_uv(directory: Path) -> Path:
    """Install uv into a new environment, since a system's Python may refuse packages."""
    venv.create(directory, with_pip=True, symlinks=sys.platform != "win32")
    run_command(directory / SCRIPTS_NAME / "python", "-m", "pip", "install", "--quiet", "uv")
    return directory / SCRIPTS_NAME / "uv"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extras", nargs="*", help="extras to install, such as serve or dev")
    extras = parser.parse_args().extras
    requirement = f".[{','.join(extras)}]" if extras else "."

    with tempfile.TemporaryDirectory() as directory:
        uv = shutil.which("uv") or install_uv(Path(directory))
        if not ENVIRONMENT_DIRECTORY.exists():
            # --seed adds pip, so that a later `pip install` does not reach another environment.
            run_command(uv, "venv", "--quiet", "--seed", ENVIRONMENT_DIRECTORY)
        run_command(uv, "pip", "install", "--python", ENVIRONMENT_DIRECTORY, "-e", requirement)


if __name__ == "__main__":
    main()
