import hashlib
import json

import numpy as np
import pytest

from dreamformer_plugins.calvin.chain_sampling import TABLE, sample_chains
from dreamformer_plugins.calvin.chains import fnv_hash, official_chains
from support import SHARED, needs_reference


def test_the_chains_have_the_official_check_value():
    text = "\n".join(",".join(chain.tasks) for chain in official_chains())
    assert (
        hashlib.sha256(text.encode()).hexdigest()
        == "411be9b4f05c65bf72c45a60ccd01ce3a1d3913b86bbfd6e0b7f5ccf087d6d1f"
    )


def test_sampling_reproduces_the_stored_table():
    np.testing.assert_array_equal(sample_chains(), np.loadtxt(TABLE, dtype=int))


@needs_reference
def test_chains_and_start_states_equal_the_official_evaluators():
    recorded = json.loads((SHARED / "recorded" / "eval_chains.json").read_text())
    assert len(recorded) == 1000
    for index, (chain, expected) in enumerate(zip(official_chains(), recorded, strict=True)):
        assert (chain.index, list(chain.tasks)) == (index, expected["tasks"])
        for field in ("robot_obs", "scene_obs"):
            assert chain.start[field].tolist() == expected[field]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("", 0),
        ("a", 1627429043),
        ("dict_values([0, 0, 'right', 'closed', 'table', 'table', 'slider_right', 0])", 432992106),
    ],
)
def test_the_hash_equals_pyhashs(text, value):
    assert fnv_hash(text) == value


def test_a_start_state_cannot_be_changed_for_later_chains():
    with pytest.raises(ValueError, match="read-only"):
        official_chains()[0].start["scene_obs"][0] = 1
