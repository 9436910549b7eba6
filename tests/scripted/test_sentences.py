import json
import re

from dreamformer_plugins.calvin.sentences import EVALUATION, TRAINING
from dreamformer_plugins.calvin.tasks import TASKS
from support import SHARED, needs_reference

OURS = [*(text for texts in TRAINING.values() for text in texts), *EVALUATION.values()]


def words(text):
    return tuple(re.findall(r"[a-z]+", text.lower()))


def test_every_task_has_training_sentences_and_one_for_evaluation():
    assert set(TRAINING) == set(EVALUATION) == set(TASKS)
    assert min(map(len, TRAINING.values())) >= 10


def test_no_two_sentences_have_the_same_words_in_any_order():
    assert len({tuple(sorted(words(text))) for text in OURS}) == len(OURS)


def test_a_sentence_names_its_own_colour_and_side_and_no_other():
    telling = {"red", "blue", "pink", "left", "right"}
    for task in TASKS:
        for text in (*TRAINING[task], EVALUATION[task]):
            assert telling & set(words(text)) == telling & set(task.split("_")), text


@needs_reference
def test_no_sentence_is_one_of_calvins():
    theirs = json.loads((SHARED / "recorded" / "eval_instructions.json").read_text())
    assert not set(map(words, theirs.values())) & set(map(words, OURS))
