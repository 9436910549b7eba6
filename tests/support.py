"""What tests in several folders need."""

import contextlib
import io
import json
import logging
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
from typer.testing import CliRunner

from dreamformer_cli.app import app
from dreamformer_schemas.base import UserError

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "calvin"
COMMAND = [sys.executable, "-m", "dreamformer_cli"]

needs_reference = pytest.mark.skipif(
    not SHARED.is_dir(), reason="needs CALVIN's reference files in ../shared/calvin"
)
needs_calvin = pytest.mark.skipif(
    not os.environ.get("CALVIN_ROOT"), reason="needs a CALVIN checkout named by CALVIN_ROOT"
)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=[needs_gpu, pytest.mark.gpu])]


def cli(*arguments, cwd=None, env=None):
    """Run the real command."""
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
    )


def cli_here(*arguments, cwd="."):
    """Run it in this process, which spares the seconds in which another would import torch."""
    notices, logger = logging.StreamHandler(said := io.StringIO()), logging.getLogger("dreamformer")
    with contextlib.chdir(cwd), contextlib.ExitStack() as undo:
        undo.callback(logger.setLevel, logger.level)
        undo.callback(logger.removeHandler, notices)
        logger.setLevel(logging.INFO)
        logger.addHandler(notices)
        try:
            done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        except UserError as error:
            return subprocess.CompletedProcess(arguments, 1, "", f"{said.getvalue()}{error}")
    stderr = said.getvalue() + done.stderr
    return subprocess.CompletedProcess(arguments, done.exit_code, done.stdout, stderr)


def succeeds(*arguments, run=cli, **options):
    """The JSON document of a command that must work."""
    done = run(*arguments, "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def fails(*arguments, run=cli, **options):
    """The message of a command that must be refused, with no traceback."""
    done = run(*arguments, **options)
    assert done.returncode != 0, done.stdout
    assert "Traceback" not in done.stderr, done.stderr
    return done.stderr


succeeds_here, fails_here = partial(succeeds, run=cli_here), partial(fails, run=cli_here)
