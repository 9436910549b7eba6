from dreamformer_schemas.parts import LanguageConfig


class SentenceTransformerConfig(LanguageConfig):
    """Any sentence-transformers model; the paper's is paraphrase-MiniLM-L3-v2."""

    adjustable = frozenset({"model"})  # a copy may lie elsewhere; its hash must still match

    model: str = "sentence-transformers/paraphrase-MiniLM-L3-v2"
    """A name on Hugging Face, or a folder."""

    def pretrained(self) -> tuple[str, ...]:
        return (self.model,)
