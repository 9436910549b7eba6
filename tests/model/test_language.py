from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.nn.functional import layer_norm

from dreamformer import registry
from dreamformer.testing.language import check_language
from dreamformer_plugins.language import kept as keeping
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
    monkeypatch.setattr(keeping, "FEWEST", 4)
    return keeping.folder()


def lengths(sentences):
    return torch.tensor([[float(len(each))] for each in sentences])


def never(sentences):
    raise AssertionError("they were embedded again")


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


def test_an_encoder_embeds_a_long_list_once(cache, plain, worded, monkeypatch):
    first = plain.embed(MANY)
    monkeypatch.setattr(plain, "_embed", never)
    assert plain.embed(MANY).equal(first)
    assert worded.embed(MANY).shape == (6, 768)  # the same weights, pooled in another way
    with pytest.raises(AssertionError, match="again"):
        plain.embed(MANY[::-1])


def test_commands_may_fill_the_cache_at_once(cache):
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: kept(MANY, lengths, lambda: "a"), range(32)))
    assert all(each.equal(lengths(MANY)) for each in answers)
    assert len(list(cache.iterdir())) == 1


def test_a_damaged_or_unwritable_cache_does_no_harm(cache):
    cache.parent.write_text("")
    assert kept(MANY, lengths, lambda: "a").equal(lengths(MANY))
    cache.parent.unlink()
    kept(MANY, lengths, lambda: "a")
    (file,) = cache.iterdir()
    file.write_bytes(file.read_bytes()[:-4])
    assert kept(MANY, lengths, lambda: "a").equal(lengths(MANY))
    assert kept(MANY, never, lambda: "a").equal(lengths(MANY))


def test_the_cache_keeps_to_its_limit(cache, monkeypatch):
    kept(MANY, lengths, lambda: "a")
    (file,) = cache.iterdir()
    monkeypatch.setattr(keeping, "MOST_BYTES", 2 * file.stat().st_size)
    for name in "bcd":
        kept(MANY, lengths, name.__str__)
    assert len(list(cache.iterdir())) == 2
