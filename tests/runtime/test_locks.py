"""Locks on a file system with no `flock`."""

import errno
import os
import signal
import subprocess
import sys

import pytest

from dreamformer.runtime import locks
from dreamformer_schemas.base import UserError

LEASE = 1.5
HOLDER = f"""
import errno, fcntl, pathlib, socket, sys
def flock(*_): raise OSError(errno.ENOSYS, "no flock")
fcntl.flock = flock
if sys.argv[2]: socket.gethostname = lambda: sys.argv[2]
from dreamformer.runtime import locks
locks.LEASE_SECONDS = {LEASE}
with locks.locked(pathlib.Path(sys.argv[1])):
    print("held", flush=True)
    input()
"""


def without_flock(monkeypatch, number=errno.ENOSYS):
    def flock(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr("fcntl.flock", flock)
    monkeypatch.setattr(locks, "LEASE_SECONDS", LEASE)


@pytest.fixture
def hold(tmp_path, monkeypatch):
    """Start a process that holds the lock, and claims to run on `host` if one is given."""
    without_flock(monkeypatch)
    holders = []

    def start(host=""):
        command = [sys.executable, "-c", HOLDER, tmp_path / "lock", host]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        holders.append(holder := subprocess.Popen(command, text=True, **pipes))
        assert holder.stdout.readline() == "held\n"
        return holder

    yield start
    for holder in holders:
        holder.kill()
        holder.communicate()


def is_free(folder, wait=0):
    try:
        with locks.locked(folder / "lock", "It is busy.", wait):
            return True
    except UserError as error:
        assert "It is busy." in str(error)
        return False


@pytest.mark.parametrize("host", ["", "another-node"])
def test_a_live_holder_blocks_and_a_dead_one_does_not(hold, tmp_path, host):
    holder = hold(host)
    assert not is_free(tmp_path)
    holder.kill()
    holder.wait()
    assert is_free(tmp_path)


def test_a_paused_holder_on_this_machine_keeps_its_lock(hold, tmp_path):
    hold().send_signal(signal.SIGSTOP)
    assert not is_free(tmp_path, wait=1.5 * LEASE)


def test_a_holder_elsewhere_that_slept_through_its_lease_ends_when_it_wakes(hold, tmp_path):
    holder = hold("another-node")
    holder.send_signal(signal.SIGSTOP)
    with locks.locked(tmp_path / "lock", wait=0):
        holder.send_signal(signal.SIGCONT)
        assert holder.wait(60) == 1
    assert "has lost the lock" in holder.stderr.read()


def test_the_file_that_flock_left_blocks_nobody_once_the_folder_has_moved(tmp_path, monkeypatch):
    assert is_free(tmp_path) and (tmp_path / "lock").exists()
    without_flock(monkeypatch)
    assert is_free(tmp_path)


@pytest.mark.parametrize("number", locks.NO_FLOCK)
def test_each_way_of_lacking_flock_still_gives_a_lock(tmp_path, monkeypatch, number):
    without_flock(monkeypatch, number)
    with locks.locked(tmp_path / "lock"):
        assert not is_free(tmp_path)
    assert is_free(tmp_path)
