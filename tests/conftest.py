import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

# Tests start `streamminer` as a user would, from the environment that runs them.
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored


def _missing(what):
    """Skip on a user's machine; fail in CI, which installs everything."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


@pytest.fixture(scope="session")
def need():
    """`need("gcc")` gives a program's path; `need("/usr/include/zmq.h")` checks for a file."""

    def find(name):
        return name if Path(name).is_absolute() and Path(name).exists() else shutil.which(name) or _missing(name)

    return find


@pytest.fixture(scope="session")
def shared():
    """The folder of real traces, which is kept beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the real traces in ../shared")
    return folder
