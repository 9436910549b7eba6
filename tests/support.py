"""What tests in several folders need."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "calvin"
COMMAND = [sys.executable, "-m", "dreamformer_cli"]

needs_reference = pytest.mark.skipif(
    not SHARED.is_dir(), reason="needs CALVIN's reference files in ../shared/calvin"
)
needs_calvin = pytest.mark.skipif(
    not os.environ.get("CALVIN_ROOT"), reason="needs a CALVIN checkout named by CALVIN_ROOT"
)


def cli(*arguments, cwd=None, env=None):
    """Run the real command."""
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
    )


def succeeds(*arguments, **options):
    """The JSON document of a command that must work."""
    done = cli(*arguments, "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def fails(*arguments, **options):
    """The message of a command that must be refused, with no traceback."""
    done = cli(*arguments, **options)
    assert done.returncode != 0, done.stdout
    assert "Traceback" not in done.stderr, done.stderr
    return done.stderr
