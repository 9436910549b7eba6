import pytest

from dreamformer_plugins.calvin.chains import official_chains
from dreamformer_plugins.calvin.sentences import EVALUATION
from dreamformer_plugins.calvin.suitable_start import likeliest_task, suitable_chain

SLIDER, DRAWER, BULB, LED = 0, 1, 4, 5


@pytest.mark.parametrize(
    ("texts", "start"),
    [
        (["open the drawer"], {DRAWER: 0}),
        (["open the drawer", "now close it"], {DRAWER: 0}),
        (["close the drawer"], {DRAWER: 0.22}),
        (
            ["Turn on the LED!", "open the drawer", "switch the bulb off"],
            {LED: 0, DRAWER: 0, BULB: 1},
        ),
        (["turn off the led", "move the slider left"], {LED: 1, SLIDER: 0}),
        (["move the slider right"], {SLIDER: 0.28}),
    ],
)
def test_what_is_asked_for_has_not_been_done_already(texts, start):
    scene = official_chains()[suitable_chain(texts)].start["scene_obs"]
    assert {entry: scene[entry] for entry in start} == start


def test_sentences_that_it_has_not_seen_are_understood():
    assert {task: likeliest_task(text) for task, text in EVALUATION.items()} == {
        task: task for task in EVALUATION
    }


def test_other_words_start_at_the_first_chain():
    assert suitable_chain(["öffne"]) == suitable_chain([]) == 0
