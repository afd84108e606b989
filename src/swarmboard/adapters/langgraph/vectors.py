"""Embed a batch's texts with the user's model, and compare the vectors."""

import asyncio
import math
import struct
from base64 import b64decode, b64encode
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from langgraph.store.base import (
    IndexConfig,
    Op,
    PutOp,
    SearchOp,
    ensure_embeddings,
    get_text_at_path,
)

from swarmboard import Invalid

Vector: TypeAlias = tuple[float, ...]  # of length 1, or all zeros


class Embedded(NamedTuple):
    """The vectors of one batch's texts. A model may embed a query and a document differently."""

    documents: dict[str, Vector]
    queries: dict[str, Vector]


class Index:
    def __init__(self, config: IndexConfig) -> None:
        self.embeddings = ensure_embeddings(config.get("embed"))
        self._dims = config.get("dims")
        self._fields = config.get("fields") or ["$"]

    def texts(self, op: PutOp) -> list[str]:
        if op.value is None or op.index is False:
            return []
        fields = self._fields if op.index is None else op.index
        texts = (text for field in fields for text in get_text_at_path(op.value, field))
        return list(dict.fromkeys(texts))

    def stored(self, op: PutOp, embedded: Embedded) -> list[str]:
        """An item's vectors, as they are kept."""
        return [_to_text(embedded.documents[text]) for text in self.texts(op)]

    def embed(self, ops: Sequence[Op]) -> Embedded:
        documents, queries = self._wanted(ops)
        vectors = self.embeddings.embed_documents(documents) if documents else []
        answers = [self.embeddings.embed_query(query) for query in queries]
        return Embedded(self._by_text(documents, vectors), self._by_text(queries, answers))

    async def aembed(self, ops: Sequence[Op]) -> Embedded:
        documents, queries = self._wanted(ops)
        vectors = await self.embeddings.aembed_documents(documents) if documents else []
        answers = await asyncio.gather(*map(self.embeddings.aembed_query, queries))
        return Embedded(self._by_text(documents, vectors), self._by_text(queries, answers))

    def _wanted(self, ops: Sequence[Op]) -> tuple[list[str], list[str]]:
        documents = (text for op in ops if isinstance(op, PutOp) for text in self.texts(op))
        queries = (op.query for op in ops if isinstance(op, SearchOp) and op.query)
        return list(dict.fromkeys(documents)), list(dict.fromkeys(queries))

    def _by_text(self, texts: list[str], vectors: Sequence[Sequence[float]]) -> dict[str, Vector]:
        if len(vectors) != len(texts):
            raise Invalid(f"`embed` gave {len(vectors)} vectors for {len(texts)} texts.")
        return dict(zip(texts, map(self._normalize, vectors), strict=True))

    def _normalize(self, vector: Sequence[float]) -> Vector:
        if self._dims and len(vector) != self._dims:
            raise Invalid(f"`embed` gave {len(vector)} dimensions, but `dims` is {self._dims}.")
        length = math.hypot(*vector)
        if not math.isfinite(length):
            raise Invalid("`embed` gave a vector that holds NaN or infinity.")
        return tuple(float(number) / (length or 1) for number in vector)


def _to_text(vector: Vector) -> str:
    """32-bit floats in base64: a quarter of the size of JSON numbers, and far quicker to read."""
    return b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()


def best_score(query: Vector, stored: Iterable[str], key: str) -> float:
    """The highest cosine similarity between `query` and an item's vectors."""
    scores = []
    for data in map(b64decode, stored):
        if len(data) != 4 * len(query):
            raise Invalid(
                f"{key!r} was indexed with {len(data) // 4} dimensions, and the query has "
                f"{len(query)}. After changing the embedding model, put the items again."
            )
        vector = struct.unpack(f"<{len(query)}f", data)
        # For unit vectors the distance gives the cosine, and `dist` runs in C.
        scores.append(1 - math.dist(query, vector) ** 2 / 2 if any(vector) and any(query) else 0.0)
    return round(max(scores), 7) or 0.0  # the digits that 32 bits hold, and no -0.0
