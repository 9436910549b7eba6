"""A pretrained model is whole, or it is refused."""

import shutil

import huggingface_hub
import pytest
import safetensors.torch
import torch

from dreamformer import registry
from dreamformer.runtime import pretrained
from dreamformer.testing.language import check_language
from dreamformer_schemas.base import UserError

MINILM, T5 = "sentence-transformers/paraphrase-MiniLM-L3-v2", "google-t5/t5-small"
DINO = "facebook/dinov2-small"
PARTS = {MINILM: ("sentence-transformer", 384), T5: ("t5", 512)}
WEIGHTS = ("config.json", "model.safetensors")  # what `AutoModel.from_pretrained` fetches
SENTENCES = ["open the drawer", "close the drawer"]


def configured(model, folder=None):
    name, width = PARTS[model]
    return registry.configure("language", name, model=str(folder or model), width=width)


def encoder(model, folder=None):
    return registry.build(configured(model, folder))


def link(source, folder, patterns):
    for path in (path for pattern in patterns for path in source.rglob(pattern) if path.is_file()):
        copy = folder / path.relative_to(source)
        if not copy.exists() and (path.parent == source or patterns == ["*"]):
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.symlink_to(path.resolve())
    return folder


class Hub:
    """A cache of the test's own with some of a model's files, and a stand-in for the network."""

    def __init__(self, model, patterns, cache, monkeypatch, online):
        self.whole, self.online, self.asked = pretrained.locate(model), online, []
        repository = cache / self.whole.parents[1].name
        self.folder = link(self.whole, repository / "snapshots" / self.whole.name, patterns)
        (repository / "refs").mkdir()
        (repository / "refs" / "main").write_text(self.whole.name)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(cache))
        monkeypatch.setattr(pretrained, "snapshot_download", self.download)

    def download(self, model, local_files_only=False, **options):
        if not local_files_only:
            self.asked.append(options["revision"])
            if self.online:
                link(self.whole, self.folder, ["*"])
        return huggingface_hub.snapshot_download(model, local_files_only=True, **options)


@pytest.mark.parametrize(
    ("model", "files"), [(MINILM, WEIGHTS), (T5, WEIGHTS), (MINILM, (*WEIGHTS, "tokenizer*"))]
)
def test_what_another_program_left_out_of_the_cache_is_fetched(model, files, tmp_path, monkeypatch):
    expected = encoder(model).embed(SENTENCES)
    hub = Hub(model, files, tmp_path, monkeypatch, online=False)
    with pytest.raises(UserError, match=r"lacks (its vocabulary|modules.json).*doctor --download"):
        encoder(model)
    hub.online = True
    assert encoder(model).embed(SENTENCES).equal(expected)
    assert hub.asked == [hub.whole.name] * 2  # the same commit, so the same weights


def test_a_cache_with_no_weights_is_not_taken_for_the_model(tmp_path, monkeypatch):
    Hub(DINO, ["*.json"], tmp_path, monkeypatch, online=False)
    with pytest.raises(UserError, match=r"lacks \*.safetensors"):
        pretrained.locate(DINO)


@pytest.mark.parametrize("model", [MINILM, T5, DINO])
def test_a_whole_cache_needs_no_network(model, tmp_path, monkeypatch):
    hub = Hub(model, ["*"], tmp_path, monkeypatch, online=False)
    assert pretrained.locate(model) == hub.folder
    if model in PARTS:
        encoder(model)
    assert hub.asked == []


@pytest.mark.parametrize("model", [MINILM, T5])
def test_a_folder_with_no_vocabulary_is_refused(model, tmp_path):
    link(pretrained.locate(model), tmp_path, WEIGHTS)
    with pytest.raises(UserError, match=r"language\.model: .*(tell words apart|does not load)"):
        encoder(model, tmp_path)


def test_a_folder_that_has_lost_its_list_of_modules_is_refused(tmp_path):
    (link(pretrained.locate(MINILM), tmp_path, ["*"]) / "modules.json").unlink()
    with pytest.raises(UserError, match=r"lacks modules\.json"):
        encoder(MINILM, tmp_path)


def test_missing_weights_are_never_made_up(tmp_path):
    source = pretrained.locate(DINO)
    shutil.copy(source / "config.json", tmp_path)
    safetensors.torch.save_file({"layernorm.bias": torch.zeros(384)}, tmp_path / WEIGHTS[1])
    with pytest.raises(UserError, match=r"tokenizer\.teacher.*has no weights for embeddings"):
        pretrained.load_transformer("Dinov2Model", str(tmp_path), "tokenizer.teacher")


@pytest.mark.parametrize("model", [MINILM, T5])
def test_a_sentence_whose_words_would_be_lost_is_refused(model):
    reader = encoder(model)
    assert len(reader.embed(["öffne die Schublade 🙂", "", "42"])) == 3
    with pytest.raises(UserError, match=r"most of the letters of 'เปิดลิ้นชัก'.*multilingual"):
        reader.embed(["open it", "เปิดลิ้นชัก"])
    with pytest.raises(UserError, match=r"reads up to (128|512)\. Shorten it"):
        reader.embed(["word " * 600])


def test_the_contract_fails_an_encoder_that_only_counts_words(monkeypatch):
    def counting(self, sentences):
        return torch.tensor([[float(len(each.split()))] * 384 for each in sentences])

    monkeypatch.setattr("dreamformer_plugins.language.encoder.check_encoder", lambda *_: None)
    monkeypatch.setattr("dreamformer_plugins.language.encoder.SentenceEncoder.embed", counting)
    with pytest.raises(AssertionError, match="as many words"):
        check_language(configured(MINILM))
