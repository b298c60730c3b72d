"""Set up a virtual environment beside this file, then run the demo or the tests in it.

python3 run.py demo
python3 run.py test [PYTEST ARGUMENTS]
python3 run.py test-lowest [PYTEST ARGUMENTS]    (with the lowest declared version of each dependency)
python3 run.py lint
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
TESTS = ".[test,interop,peers]", [["pytest", "-q", "-n", "auto", "--dist", "worksteal"]]
TASKS = {
    "demo": (".", [["weald", "demo"]]),
    "test": TESTS,
    "test-lowest": TESTS,
    "lint": (".[lint]", [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]]),
}


def lowest_versions() -> list[str]:
    """Each lower bound in pyproject.toml as an exact requirement, such as numpy==2.0."""
    import tomllib  # an older Python lacks it, and must get as far as the message in `main`

    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    groups = project["dependencies"], *project["optional-dependencies"].values()
    return [
        each.replace(">=", "==", 1) for group in groups for each in group if ">=" in each.partition(";")[0]
    ]


def run(home: Path, program: str, *arguments: str) -> None:
    programs = home / ("Scripts" if os.name == "nt" else "bin")
    if status := subprocess.call([programs / program, *arguments], cwd=ROOT):
        sys.exit(status)


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("weald needs Python 3.11 or later.")
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    requirement, commands = TASKS[sys.argv[1]]
    pins = lowest_versions() if sys.argv[1] == "test-lowest" else []
    home = ROOT / f".venv-{sys.version_info.major}.{sys.version_info.minor}{'-lowest' if pins else ''}"
    if not home.exists():
        venv.create(home, with_pip=True)
    print(f"Installing into {home.name} ...", file=sys.stderr)
    run(home, "python", "-m", "pip", "install", "--quiet", "--editable", requirement, *pins)
    for command in commands:
        run(home, *command, *sys.argv[2:])


if __name__ == "__main__":
    main()
