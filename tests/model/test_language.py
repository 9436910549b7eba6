import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from safetensors.torch import load, save_file
from torch.nn.functional import layer_norm

from dreamformer import registry
from dreamformer.testing.language import check_language
from dreamformer_plugins.language import kept as keeping
from dreamformer_plugins.language.encoder import SentenceEncoder
from dreamformer_plugins.language.kept import kept
from dreamformer_schemas.base import UserError

MANY = [f"lift block {number}" for number in range(6)]


def configured(**settings):
    return registry.configure("language", "sentence-transformer", **settings)


@pytest.fixture(scope="module")
def plain():
    return registry.build(configured())


@pytest.fixture(scope="module")
def worded():
    return registry.build(configured(words=True, width=768))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", tmp_path)
    return keeping.folder()


def lengths():
    return torch.tensor([[float(len(each))] for each in MANY])


def never(*_):
    raise AssertionError("the model was needed again")


def test_words_stand_beside_the_sentences_own_embedding(plain, worded):
    sentences = ["turn the green light off, please", "lift it", "open the drawer"]
    words, meaning = worded.embed(sentences).chunk(2, dim=1)
    torch.testing.assert_close(
        meaning, layer_norm(plain.embed(sentences), [384]), atol=1e-4, rtol=0
    )
    pieces = torch.tensor([plain.model.tokenizer("lift it").input_ids])
    entering = plain.model.transformers_model.embeddings(pieces).mean(1)
    torch.testing.assert_close(words[1:2], layer_norm(entering, [384]), atol=1e-4, rtol=0)


def test_words_keep_the_contract_and_say_what_width_they_need():
    check_language(configured(words=True, width=768))
    with pytest.raises(UserError, match=r"Set language\.width = 768"):
        registry.build(configured(words=True))


def test_what_is_kept_needs_no_model(cache, worded, monkeypatch):
    first = registry.build(configured())
    embeddings, mark = first.embed(MANY), first.fingerprint()
    assert worded.embed(MANY).shape == (6, 768)  # the same weights, pooled in another way
    monkeypatch.setattr(SentenceEncoder, "model", property(never))
    second = registry.build(configured())
    assert second.embed(MANY).equal(embeddings) and second.fingerprint() == mark
    with pytest.raises(AssertionError, match="again"):
        second.embed(MANY[::-1])


def test_a_model_whose_files_change_is_loaded_again(cache, plain, tmp_path):
    copy = shutil.copytree(plain.folder, tmp_path / "copy")
    before = registry.build(configured(model=str(copy)))
    embeddings, mark = before.embed(MANY), before.fingerprint()
    weights = load((copy / "model.safetensors").read_bytes())
    weights["embeddings.LayerNorm.bias"] += 1
    (copy / "model.safetensors").unlink()
    save_file(weights, copy / "model.safetensors")
    after = registry.build(configured(model=str(copy)))
    assert not after.embed(MANY).equal(embeddings) and after.fingerprint() != mark


def test_commands_may_fill_the_cache_at_once(cache):
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: kept(MANY, lengths), range(32)))
    assert all(each.equal(lengths()) for each in answers)
    assert len(list(cache.iterdir())) == 1


def test_a_damaged_or_unwritable_cache_does_no_harm(cache):
    cache.parent.write_text("")
    assert kept(MANY, lengths).equal(lengths())
    cache.parent.unlink()
    kept(MANY, lengths)
    (file,) = cache.iterdir()
    file.write_bytes(file.read_bytes()[:-4])
    assert kept(MANY, lengths).equal(lengths())
    assert kept(MANY, never).equal(lengths())


def test_the_cache_keeps_to_its_limit(cache, monkeypatch):
    kept(MANY, lengths)
    (file,) = cache.iterdir()
    monkeypatch.setattr(keeping, "MOST_BYTES", 2 * file.stat().st_size)
    for name in "bcd":
        kept([name], lengths)
    assert len(list(cache.iterdir())) == 2


def test_single_sentences_do_not_push_out_a_data_sets(cache, monkeypatch):
    monkeypatch.setattr(keeping, "MOST_FILES", 3)
    kept(MANY, lengths)
    for sentence in MANY:
        kept([sentence], lambda: torch.zeros(1, 1))
    assert len(list(cache.iterdir())) == 3 and kept(MANY, never).equal(lengths())
