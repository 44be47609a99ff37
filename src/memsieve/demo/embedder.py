"""Embeddings for the local Mem0, made on this machine."""

from typing import Protocol

MODEL = "Xenova/all-MiniLM-L6-v2"


class Embedder(Protocol):
    """What Mem0 asks of an embedder, and the length of its vectors."""

    dimensions: int

    def embed(self, text: str, memory_action: str | None = None) -> list[float]: ...

    def embed_batch(self, texts: list[str], memory_action: str | None = None) -> list[list[float]]: ...


class MiniLm:
    """all-MiniLM-L6-v2 on ONNX. Its 90 MB are fetched from Hugging Face on first use."""

    dimensions = 384

    def __init__(self) -> None:
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType

        if all(known["model"] != MODEL for known in TextEmbedding.list_supported_models()):
            TextEmbedding.add_custom_model(
                MODEL, PoolingType.MEAN, True, ModelSource(hf=MODEL), self.dimensions, "onnx/model.onnx"
            )
        self._model = TextEmbedding(MODEL)

    def embed(self, text: str, memory_action: str | None = None) -> list[float]:
        return self.embed_batch([text])[0]

    def embed_batch(self, texts: list[str], memory_action: str | None = None) -> list[list[float]]:
        return [vector.tolist() for vector in self._model.embed(texts)]
