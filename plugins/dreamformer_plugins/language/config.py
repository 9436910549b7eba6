from pathlib import Path

from pydantic import Field, field_validator

from dreamformer_schemas.parts import LanguageConfig


class SentenceTransformerConfig(LanguageConfig):
    """Any sentence-transformers model; the paper's is paraphrase-MiniLM-L3-v2."""

    adjustable = frozenset({"model"})  # a copy may lie elsewhere; its hash must still match

    model: str = Field(
        "sentence-transformers/paraphrase-MiniLM-L3-v2", min_length=1, max_length=250
    )
    """A name on Hugging Face, or a folder."""

    @field_validator("model")
    @classmethod
    def _from_anywhere(cls, model: str) -> str:
        """A folder is recorded so that later commands find it from any working directory."""
        return str(Path(model).absolute()) if Path(model).is_dir() else model

    def pretrained(self) -> tuple[str, ...]:
        return (self.model,)
