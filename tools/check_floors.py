"""Runs tests with every direct dependency at the lowest version that pyproject.toml allows.

python tools/check_floors.py [PYTEST ARGUMENTS]

Use the lowest Python, too. It installs into a temporary folder, and takes some ten minutes.
"""

import os
import re
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).parents[1]
# Between them, these use every dependency.
TESTS = """
activations cli/test_commands.py cli/test_toy_commands.py cloud/test_files.py config formats
games/test_own_games.py games/test_tasks.py planning/test_derivatives.py plots policies/importers
policies/test_onnx_export.py runs serving training/test_restoring.py video/test_film.py
"""
FOR_TESTS = "flask flask-cors hatchling hypothesis moto[s3] mpe2 pytest sb3-contrib"
CPU_INDEX = "--index-url", "https://download.pytorch.org/whl/cpu"


def floors() -> list[str]:
    """As `name==version`, so that one which does not exist, or cannot be combined, fails."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    return [re.sub(r">=([^,;]+)[^;]*", r"==\1", each, count=1) for each in project["dependencies"]]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        venv.create(folder, with_pip=True)
        python = Path(folder, "bin", "python")
        install = [python, "-m", "pip", "install", "--quiet", "--only-binary=:all:"]
        if sys.platform == "linux":  # the default build brings gigabytes of CUDA
            torch = [*install, "--no-deps", *(f"{e}+cpu" for e in floors() if "torch==" in e)]
            if subprocess.run(torch, capture_output=True).returncode:  # no mirror of its index
                subprocess.run([*torch, *CPU_INDEX], check=True)
        subprocess.run([*install, "--editable", ROOT, *floors(), *FOR_TESTS.split()], check=True)
        tests = sys.argv[1:] or [f"tests/{name}" for name in TESTS.split()]
        path = {"PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}"}
        result = subprocess.run([python, "-m", "pytest", *tests], cwd=ROOT, env=os.environ | path)
    sys.exit(result.returncode)


if __name__ == "__main__":
    main()
