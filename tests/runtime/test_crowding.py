"""Threads make way while other programs want their cores, and only then."""

import os
import time
from contextlib import suppress

import pytest
import torch

from dreamformer.runtime import crowding

pytestmark = pytest.mark.skipif(
    not crowding.STAT.exists() or len(os.sched_getaffinity(0)) < 2, reason="needs Linux and 2 cores"
)


def soon(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.005)
    return condition()


def test_the_time_of_others_is_that_of_our_cores_without_our_own(tmp_path, monkeypatch):
    lines = ["cpu 999 9 9 9", "cpu0 100 20 30 7000", "cpu1 500 0 0 0", "cpu10 50 0 0 900", "ctxt 5"]
    (stat := tmp_path / "stat").write_text("\n".join(lines))
    monkeypatch.setattr(crowding, "STAT", stat)
    monkeypatch.setattr(time, "process_time", lambda: 0.5)
    assert crowding._used_by_others([0, 10]) == 200 / os.sysconf("SC_CLK_TCK") - 0.5


def test_a_team_parts_in_a_crowd_and_only_then_with_the_same_result(monkeypatch, request):
    cores, others = frozenset(os.sched_getaffinity(0)), [0]
    monkeypatch.setattr(crowding, "INTERVAL", 0.01)
    monkeypatch.setattr(crowding, "_used_by_others", lambda _: others[0] * time.monotonic())
    request.addfinalizer(lambda: torch.set_num_threads(1))
    torch.set_num_threads(2)
    values = torch.randn(1 << 20)
    alone = values.sum()

    def places():
        found = set()
        for thread in crowding._threads():
            with suppress(ProcessLookupError):
                found.add(frozenset(os.sched_getaffinity(thread)))
        return found

    with crowding.sharing_cores(torch.device("cpu")):
        time.sleep(0.05)
        assert places() == {cores}
        for load in (len(cores), 0, len(cores)):
            others[0] = load
            assert soon(lambda load=load: cores not in places() if load else places() == {cores})
            assert values.sum() == alone
        first, second = places()
        assert not first & second and first | second == cores
    assert places() == {cores}
