import json
import re
from collections import defaultdict

from dreamformer_plugins.calvin.sentences import EVALUATION, TRAINING, WITHHELD, digest
from dreamformer_plugins.calvin.tasks import TASKS
from support import SHARED, needs_reference


def words(text):
    return tuple(re.findall(r"[a-z]+", text.lower()))


def trained_on():
    return {tuple(sorted(words(text))) for texts in TRAINING.values() for text in texts}


def test_every_task_has_hundreds_of_training_sentences_and_one_for_evaluation():
    assert set(TRAINING) == set(EVALUATION) == set(TASKS)
    assert min(len(set(texts)) for texts in TRAINING.values()) >= 300


def test_every_pattern_is_filled_in():
    for texts in TRAINING.values():
        assert all(re.fullmatch(r"[a-z0-9',.:;!?-]+( [a-z0-9',.:;!?-]+)*", text) for text in texts)


def test_no_two_tasks_share_the_same_words_in_any_order():
    tasks = defaultdict(set)
    for task, texts in TRAINING.items():
        for text in texts:
            tasks[digest(text)].add(task)
    assert max(map(len, tasks.values())) == 1


def test_a_sentence_names_no_colour_or_side_but_its_own():
    telling = {"red", "blue", "pink", "left", "right"}
    for task in TASKS:
        own = telling & set(task.split("_"))
        assert telling & set(words(EVALUATION[task])) == own
        assert {word for text in TRAINING[task] for word in words(text)} & telling == own, task


def test_no_training_sentence_is_one_of_the_evaluations():
    assert trained_on().isdisjoint(tuple(sorted(words(text))) for text in EVALUATION.values())


@needs_reference
def test_no_sentence_is_one_of_calvins():
    theirs = json.loads((SHARED / "recorded" / "eval_instructions.json").read_text()).values()
    assert set(map(digest, theirs)) <= WITHHELD
    assert trained_on().isdisjoint(tuple(sorted(words(text))) for text in theirs)
    assert set(map(words, theirs)).isdisjoint(map(words, EVALUATION.values()))
