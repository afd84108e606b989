"""Store each part of a thread's state once, however many checkpoints hold it.

A *piece* is an item of the thread's stream: a message, a long text, a block of a list. Values link
to pieces by position: `{"$": 7}`. A long list is `{"$": "list", "blocks": [...], "tail": [...]}`:
each block is a piece that holds 16 elements or 16 smaller blocks, and the tail holds the rest. So
a list that gained or changed one element shares all but a few pieces with its earlier self, and
any version loads in a few reads, with nothing to replay.

Pieces are recognised by their content, never by the identity or id of an object: a message that
was edited in place is simply a new piece.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
from langchain_core.messages import BaseMessage
from langgraph.checkpoint.serde.types import _DeltaSnapshot
from langgraph.types import Command, Send
from xxhash import xxh3_128_digest

from swarmboard import Board, NotFound
from swarmboard.adapters.langgraph.codec import (
    PARTS,
    TAG,
    Codec,
    Tree,
    has_json_keys,
    tag_of,
    tagged,
)

FANOUT = 16
NUMBERS_PER_BLOCK = 256  # a row for every 16 would outweigh them
# Bytes of JSON up to which repeating a tree is cheaper than a row of its own.
SMALL_ELEMENT = 80
SMALL_CONTAINER = 400
POSITIONS_PER_READ = 5_000

LIST = "list"
LINKS = "links"  # wraps a piece that may link to others, so that the rest need not be searched


@dataclass
class Catalog:
    """What this process knows of one stream of pieces. Pieces never change, so it stays true."""

    positions: dict[bytes, int] = field(default_factory=dict)  # by digest or fingerprint
    length: int | None = None

    def learn(self, piece: Tree, position: int) -> bool:
        """Whether the piece was news."""
        if (digest := _digest(piece)) in self.positions:
            return False
        self.positions[digest] = position
        return True


def _digest(piece: Tree) -> bytes:
    return xxh3_128_digest(msgspec.json.encode(piece), seed=1)  # apart from fingerprints


def _list_tree(blocks: list[int], tail: list[Tree]) -> Tree:
    return {TAG: LIST, "blocks": blocks, "tail": tail} if blocks else tail


def _blocks_and_tail(tree: Tree) -> tuple[list[int], list[Tree]]:
    return ([], tree) if type(tree) is list else (tree["blocks"], tree["tail"])


def _links(tree: Tree) -> Iterator[int]:
    if type(tree) is dict:
        if type(tag := tree.get(TAG)) is int:
            yield tag
        elif tag == LIST:
            yield from tree["blocks"]
        tree = tree.values()
    elif type(tree) is not list:
        return
    for child in tree:
        if type(child) is dict or type(child) is list:
            yield from _links(child)


class Packer:
    """Turns values into trees, and collects the new pieces that they link to."""

    def __init__(self, codec: Codec, known: dict[bytes, int], length: int) -> None:
        self._codec = codec
        self._known = known
        self.length = length  # of the stream, once it has the new pieces
        self.pieces: list[Tree] = []
        self.learned: dict[bytes, int] = {}  # true only once the pieces are committed

    def pack(self, value: Any) -> Tree:
        """Share what is inside a container. A message, and each element of a list, stays whole."""
        kind = type(value)
        if kind is list:
            tree = self._list(value, self.element)
        elif not self._opens(value):
            return self.element(value)
        elif kind is not dict:
            tag, parts = self._codec.take_apart(value)
            return tagged(tag, self.pack(parts)) if tag else self.pack(parts)
        elif len(value := value.copy()) <= FANOUT and has_json_keys(value):
            tree = {key: self.pack(item) for key, item in value.items()}
        else:
            tag, pairs = self._codec.take_apart(value)
            tree = {TAG: tag, PARTS: self._list(pairs, self._pair)}
        return self._link(tree, above=SMALL_CONTAINER, has_links=True)

    def element(self, value: Any) -> Tree:
        if type(value) in (Send, Command) and self._codec.readable:  # they may carry a whole state
            return self.pack(value)
        return self._once(value, lambda: self._link(self._codec.encode(value), above=SMALL_ELEMENT))

    def extend(self, tree: Tree, length: int, elements: Sequence[Tree]) -> Tree:
        """Add to the packed list of `length` elements, without reading its blocks."""
        blocks, tail = map(list, _blocks_and_tail(tree))
        for count, element in enumerate(elements, length + 1):
            tail.append(element)
            if count % FANOUT == 0:
                self._add_block(blocks, self._block(tail)[TAG], count // FANOUT)
                tail = []
        return _list_tree(blocks, tail)

    def add(self, piece: Tree) -> int:
        """The position of `piece`, which is new unless the stream has its like."""
        digest = _digest(piece)
        if (position := self._find(digest)) is None:
            self.pieces.append(piece)
            self.length += 1
            position = self.learned[digest] = self.length
        return position

    def _opens(self, value: Any) -> bool:
        if not self._codec.readable:
            return type(value) is _DeltaSnapshot
        return not (value is None or isinstance(value, str | int | float | BaseMessage))

    def _pair(self, pair: list[Any]) -> Tree:
        return [self._codec.encode(pair[0]), self.pack(pair[1])]

    def _list(self, values: list[Any], pack: Callable[[Any], Tree]) -> Tree:
        values = values.copy()
        size = NUMBERS_PER_BLOCK if values and type(values[0]) in (int, float) else FANOUT
        blocks: list[int] = []
        full = len(values) // size
        for number in range(full):
            self._add_block(
                blocks, self._leaf(values[number * size : (number + 1) * size], pack), number + 1
            )
        return _list_tree(blocks, [pack(value) for value in values[full * size :]])

    def _leaf(self, values: list[Any], pack: Callable[[Any], Tree]) -> int:
        link = self._once(values, lambda: self._block([pack(value) for value in values]))
        return int(link[TAG])

    def _add_block(self, blocks: list[int], position: int, number: int) -> None:
        """Add the `number`th block, and carry as in counting: 16 of a size become one."""
        blocks.append(position)
        while number % FANOUT == 0:
            blocks[-FANOUT:] = [self._block(_list_tree(blocks[-FANOUT:], []))[TAG]]
            number //= FANOUT

    def _block(self, tree: Tree) -> Tree:
        return {TAG: self.add(tagged(LINKS, tree))}

    def _link(self, tree: Tree, *, above: int, has_links: bool = False) -> Tree:
        if len(msgspec.json.encode(tree)) <= above:
            return tree
        return self._block(tree) if has_links else {TAG: self.add(tree)}

    def _once(self, value: Any, pack: Callable[[], Tree]) -> Tree:
        """Link to the piece that `value` became earlier, or else pack it."""
        fingerprint = self._codec.fingerprint(value)
        if fingerprint and (position := self._find(fingerprint)):
            return {TAG: position}
        tree = pack()
        # Look again, because a node may have changed the value while it was packed.
        is_link = type(tag_of(tree)) is int
        if is_link and fingerprint and fingerprint == self._codec.fingerprint(value):
            self.learned[fingerprint] = tree[TAG]
        return tree

    def _find(self, digest: bytes) -> int | None:
        return self._known.get(digest) or self.learned.get(digest)


class Pieces:
    """Reads the pieces of one stream, and keeps those it has read."""

    def __init__(self, board: Board, stream: str) -> None:
        self._board = board
        self._stream = stream
        self._read: dict[int, Tree] = {}
        self._complete: set[int] = set()  # read, with all that they link to

    def unpack(self, codec: Codec, trees: Sequence[Tree], catalog: Catalog | None) -> list[Any]:
        """Fresh values. `catalog` learns their pieces, so that saving them again stores nothing."""

        def follow(link: Tree) -> Any:
            if link[TAG] != LIST:
                return load(link[TAG])
            elements = [element for block in link["blocks"] for element in load(block)]
            return elements + codec.decode(link["tail"], follow)

        def load(position: int) -> Any:
            piece = self._read[position]
            value = codec.decode(piece[PARTS] if tag_of(piece) == LINKS else piece, follow)
            if catalog and catalog.learn(piece, position) and (mark := codec.fingerprint(value)):
                catalog.positions[mark] = position
            return value

        self.fetch(trees)
        return [codec.decode(tree, follow) for tree in trees]

    def elements(self, tree: Tree, catalog: Catalog | None = None) -> list[Tree]:
        """The elements of a packed list, still packed."""
        blocks, tail = _blocks_and_tail(tree)
        self._read_missing(blocks)
        elements = []
        for block in blocks:
            if catalog:
                catalog.learn(self._read[block], block)
            elements += self.elements(self._read[block][PARTS], catalog)
        return elements + tail

    def mover(self, packer: Packer) -> Callable[[Tree], Tree]:
        """A function that copies a tree's pieces to another stream, without decoding them."""
        moved: dict[int, int] = {}

        def move_piece(position: int) -> int:
            if position not in moved:
                self._read_missing([position])
                piece = self._read[position]
                moved[position] = packer.add(move(piece) if tag_of(piece) == LINKS else piece)
            return moved[position]

        def move(tree: Tree) -> Tree:
            if type(tree) is list:
                return [move(element) for element in tree]
            if type(tree) is not dict:
                return tree
            if type(tag := tree.get(TAG)) is int:
                return {TAG: move_piece(tag)}
            if tag == LIST:
                return _list_tree([move_piece(each) for each in tree["blocks"]], move(tree["tail"]))
            return {key: move(item) for key, item in tree.items()}

        return move

    def fetch(self, trees: Iterable[Tree]) -> None:
        """Read all that `trees` link to, with one read for each level of blocks."""
        reached: set[int] = set()
        while level := {link for tree in trees for link in _links(tree)} - self._complete - reached:
            self._read_missing(level)
            reached |= level
            trees = [self._read[link] for link in level if tag_of(self._read[link]) == LINKS]
        self._complete |= reached

    def _read_missing(self, positions: Iterable[int]) -> None:
        missing = sorted(position for position in positions if position not in self._read)
        for start in range(0, len(missing), POSITIONS_PER_READ):
            wanted = missing[start : start + POSITIONS_PER_READ]
            items = self._board.read(self._stream, positions=wanted)
            if len(items) != len(wanted):
                raise NotFound(f"A checkpoint links to items that {self._stream!r} no longer has.")
            self._read.update((item.position, item.value) for item in items)
