from dreamformer_schemas.parts import LanguageConfig, ModelName, Width


class PretrainedConfig(LanguageConfig):
    adjustable = frozenset({"model"})  # a copy may lie elsewhere; its hash must still match

    model: ModelName
    """A name on Hugging Face, or a folder."""

    def pretrained(self) -> tuple[str, ...]:
        return (self.model,)


class SentenceTransformerConfig(PretrainedConfig):
    """Any sentence-transformers model; the paper's is paraphrase-MiniLM-L3-v2."""

    model: ModelName = "sentence-transformers/paraphrase-MiniLM-L3-v2"
    words: bool = False
    """Give the mean of the words' own vectors beside the sentence's. It doubles the width."""


class T5Config(PretrainedConfig):
    """The encoder of a T5 model; GAIA-1's is T5-large."""

    model: ModelName = "google-t5/t5-large"
    width: Width = 1024
