import asyncio
import random
import zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.base import GetOp, InvalidNamespaceError, ListNamespacesOp, PutOp
from langgraph.store.memory import InMemoryStore

import swarmboard
from swarmboard.adapters.langgraph import BoardSaver, BoardStore
from swarmboard.testing import Clock
from tests.adapters.langgraph.graphs import logged
from tests.support.threads import race_threads
from tests.support.waiting import PATIENCE

WORDS = ["tea", "coffee", "rain"]


def count_words(texts):
    return [[text.count(word) for word in WORDS] for text in texts]


def scatter(texts):
    """Gives each text its own direction, so that no two scores tie."""
    seeds = [random.Random(zlib.crc32(text.encode())) for text in texts]
    return [[seed.gauss() for _ in range(8)] for seed in seeds]


BY_WORDS = {"dims": 3, "embed": count_words, "fields": ["text"]}


def found(items):
    return [(item.namespace, item.key, item.value) for item in items if item]


def random_filter(rng):
    operator = rng.choice(["$eq", "$ne", "$gt", "$gte", "$lt", "$lte"])
    return rng.choice(
        [
            None,
            {"n": rng.randrange(4)},
            {"n": {operator: rng.randrange(4)}, "nested": {"flag": True}},
            {"n": {"$gte": 1, "$lt": "3"}},
            {"pair": [rng.randrange(2), {"$ne": 0}]},
            {"missing": None, "nested": {}},
            {"n": {"deeper": 1}},
        ]
    )


def test_agrees_with_the_in_memory_store_on_generated_operations(board):
    rng = random.Random(0)
    index = {"dims": 8, "embed": scatter, "fields": ["text", "notes[*]"]}
    ours, theirs = BoardStore(board, index=index), InMemoryStore(index=index)
    nonempty = Counter()

    def namespace(shortest=1, labels=("a", "b", "a/b", "a-")):
        return tuple(rng.choices(labels, k=rng.randint(shortest, shortest + 2)))

    addresses = [(namespace(), rng.choice(["a", "b", "a/b", "", ".."])) for _ in range(40)]
    for step in range(400):
        address = rng.choice(addresses)
        match kind := rng.choice(["put", "put", "delete", "get", "search", "query", "list"]):
            case "put":
                value = {
                    "n": rng.randrange(4),
                    "nested": {"flag": rng.random() < 0.5},
                    "pair": [rng.randrange(2), rng.randrange(2)],
                    "text": f"text {step}",
                    "notes": [f"note {step} {n}" for n in range(rng.randrange(3))],
                }
                fields = rng.choice([None, None, False, ["text"], ["notes[0]"]])
                theirs.delete(*address)  # it would keep the old value's vectors
                for store in (ours, theirs):
                    store.put(*address, value, index=fields)
                continue
            case "delete":
                for store in (ours, theirs):
                    store.delete(*address)
                continue
            case "get":
                mine, expected = (found([store.get(*address)]) for store in (ours, theirs))
            case "search":  # the contract leaves the order open
                prefix, wanted = namespace(0), random_filter(rng)
                pages = [
                    ours.search(prefix, filter=wanted, limit=9, offset=n) for n in range(0, 45, 9)
                ]
                mine = sorted(found(item for page in pages for item in page))
                expected = sorted(found(theirs.search(prefix, filter=wanted, limit=99)))
            case "query":
                prefix = namespace(0)[:1]
                options = {"filter": random_filter(rng), "limit": 4, "offset": rng.randrange(3)}
                mine, expected = (
                    [
                        (item.namespace, item.key, pytest.approx(item.score, abs=1e-6))
                        for item in store.search(prefix, query=f"query {step}", **options)
                        if item.score is not None
                    ]
                    for store in (ours, theirs)
                )
            case "list":
                live = InMemoryStore()  # it also lists namespaces that were only read, or emptied
                live.batch(PutOp(*each) for each in found(theirs.search((), limit=99)))
                options = {
                    "prefix": namespace(0, ("a", "a/b", "*")),
                    "suffix": namespace(0, ("b", "*"))[:1],
                    "max_depth": rng.choice([None, 1, 2]),
                    "limit": rng.choice([2, 100]),
                    "offset": rng.randrange(2),
                }
                mine, expected = (store.list_namespaces(**options) for store in (ours, live))
        assert mine == expected, (step, kind)
        nonempty[kind] += bool(mine)

    assert len(nonempty) == 4
    assert min(nonempty.values()) >= 10


def test_keys_and_labels_with_any_character_stay_apart(board, awkward_names):
    store = BoardStore(board)
    labels = [name for name in awkward_names if not set(name) & {".", "\x00"}]
    items = [((label,), key, {"n": n}) for label in labels for n, key in enumerate(awkward_names)]
    items += [(("a", label), "a", {}) for label in labels]
    store.batch(PutOp(*item) for item in items)

    store.delete(("a",), "a")

    assert sorted(found(store.search((), limit=999))) == sorted(items[1:])
    assert found(store.search(("a", "a"))) == [(("a", "a"), "a", {})]
    assert store.list_namespaces() == sorted({namespace for namespace, _, _ in items})


def test_other_agents_read_write_and_subscribe_to_values_as_entries(board):
    store = BoardStore(board, index=BY_WORDS)
    board.subscribe(store.entry_path(("users",)), "react")
    store.put(("users", "ann"), "drink", {"text": "tea"})
    key = store.entry_key(("users", "ann"), "drink")
    assert board.get("langgraph/store/users/ann/.drink").value == {"text": "tea"}
    assert len(board.tasks(kind="react")) == 1
    created = store.get(("users", "ann"), "drink").created_at

    written = board.as_agent("other").update(key, lambda _: {"text": "coffee"})
    board.put("langgraph/store/users/readme", "not an item", version=0)

    [item] = store.search(("users",), query="tea")
    assert (item.value, item.score) == ({"text": "coffee"}, 0)  # never the old text's score
    assert (item.created_at, item.updated_at) == (created, written.time)


def test_deleted_item_is_gone_from_history_with_its_vectors(board):
    store = BoardStore(board, index=BY_WORDS)
    store.put(("a",), "k", {"text": "secret tea"})
    store.put(("a",), "k", {"text": "secret coffee"})

    store.delete(("a",), "k")

    assert board.scan() == []
    assert "secret" not in logged(board)
    assert "vectors" not in logged(board)


def test_reads_in_a_batch_do_not_see_its_writes_and_the_last_write_wins(memory_board):
    store = BoardStore(memory_board)
    store.put(("a",), "gone", {})
    revision = memory_board.revision()

    results = store.batch(
        [
            PutOp(("b",), "k", None),
            PutOp(("b",), "k", {"n": 1}),
            PutOp(("b",), "j", {"n": 2}),
            GetOp(("b",), "k"),
            ListNamespacesOp(),
        ]
    )

    assert results == [None, None, None, None, [("a",)]]
    assert [item.value for item in store.search(("b",))] == [{"n": 2}, {"n": 1}]
    assert memory_board.revision() == revision + 1


def test_semantic_search_ranks_by_the_current_text_and_lists_unindexed_items_last(memory_board):
    store = BoardStore(memory_board, index=BY_WORDS)
    for key, text in {"1": "tea", "2": "tea", "3": "tea coffee", "4": "tea", "5": "none"}.items():
        store.put(("a",), key, {"text": text})
    store.put(("a",), "1", {"text": "tea"}, index=False)
    store.put(("a",), "2", {"text": "rain"})

    ranking = [(item.key, item.score) for item in store.search(("a",), query="tea")]

    near = lambda score: pytest.approx(score, abs=1e-6)  # noqa: E731
    assert ranking == [("4", near(1)), ("3", near(0.5**0.5)), ("2", near(0)), ("5", 0), ("1", None)]
    assert [item.key for item in store.search(("a",), query="tea", offset=4)] == ["1"]


def test_search_and_listing_reach_past_the_first_pages(memory_board):
    store = BoardStore(memory_board, index=BY_WORDS)
    store.batch(PutOp(("a",), f"{n:04}", {"n": n, "text": "rain"}) for n in range(1100))
    store.put(("a", "z"), "last", {"n": -1, "text": "tea"})

    assert [item.key for item in store.search((), filter={"n": {"$lt": 0}})] == ["last"]
    assert [item.key for item in store.search((), query="tea", limit=1)] == ["last"]
    assert [item.key for item in store.search((), offset=1099)] == ["1099", "last"]
    assert store.list_namespaces() == [("a",), ("a", "z")]


def test_ordering_filter_compares_dates_as_text_and_skips_what_has_no_order(memory_board):
    store = BoardStore(memory_board)
    values = ["2030-01-02", "2029-12-31", None, [1], 2**53 + 1]
    store.batch(PutOp(("a",), str(n), {"v": value}) for n, value in enumerate(values))

    def above(bound):
        return [item.value["v"] for item in store.search((), filter={"v": {"$gt": bound}})]

    assert above("2030-01-01") == ["2030-01-02"]
    assert above(2**53) == [2**53 + 1]


def test_simultaneous_puts_leave_a_value_with_its_own_vector(board):
    store = BoardStore(board, index=BY_WORDS)

    race_threads(6, lambda index: store.put(("a",), "k", {"text": WORDS[index % 3]}))

    [item] = store.search(("a",), query=store.get(("a",), "k").value["text"])
    assert item.score == pytest.approx(1)


def test_item_expires_after_its_minutes_with_all_that_belongs_to_it(board):
    store = BoardStore(board, index=BY_WORDS, ttl={"default_ttl": 1, "refresh_on_read": False})
    with Clock(board) as clock:
        store.put(("a",), "default", {"text": "tea"})
        store.put(("a",), "longer", {"text": "tea"}, ttl=2)
        store.put(("b",), "lasting", {}, ttl=1)
        store.put(("b",), "lasting", {}, ttl=None)

        def left_after(seconds):
            clock.advance(seconds)
            return [item.key for item in store.search(())]

        assert left_after(59) == ["default", "longer", "lasting"]
        assert left_after(2) == ["longer", "lasting"]
        assert left_after(600) == ["lasting"]
        assert store.list_namespaces() == [("b",)]
        assert all("lasting" in entry.key for entry in board.scan())
        assert store.sweep_ttl() == 2
        assert "tea" not in logged(board)
        assert '"vectors"' not in logged(board)
        assert store.sweep_ttl() == 0


def test_a_store_erases_expired_items_by_itself_but_not_what_was_put_again(memory_board):
    with Clock(memory_board) as clock:
        for key in "jk":
            BoardStore(memory_board).put(("a",), key, {"text": "secret"}, ttl=1)
        memory_board.compact(memory_board.revision())
        clock.advance(61)
        store = BoardStore(memory_board)

        store.put(("a",), "k", {"text": "new"}, ttl=1)

        assert "secret" not in logged(memory_board)
        assert "new" in logged(memory_board)
        assert found(store.search(())) == [(("a",), "k", {"text": "new"})]


async def test_what_another_agent_wrote_is_embedded_once_by_the_fields_it_was_put_with(aboard):
    embedded = []

    async def embed(texts):
        embedded.extend(texts)
        return count_words(texts)

    store = BoardStore(aboard, index=BY_WORDS | {"embed": embed})
    await store.aput(("a",), "title", {"title": "rain"}, index=["title"])
    await store.aput(("a",), "private", {"text": "rain"}, index=False)
    for key in ("title", "private", "new"):
        value = {"text": f"{key} coffee", "title": "tea"}
        await aboard.update(store.entry_key(("a",), key), lambda _, value=value: value)

    for _ in range(2):
        items = await store.asearch(("a",), query="tea?")
        assert [(i.key, i.score) for i in items] == [("title", 1), ("new", 0), ("private", None)]
    assert sorted(embedded) == ["new coffee", "rain", "tea", "tea?", "tea?"]


async def test_a_search_holds_no_thread_while_a_blocking_model_embeds(memory_board):
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    store = BoardStore(memory_board, index=BY_WORDS)
    memory_board.put(store.entry_key(("a",), "k"), {"text": "tea"}, version=0)

    [item] = await asyncio.wait_for(store.asearch(("a",), query="tea"), PATIENCE)

    assert item.score == 1


def test_a_semantic_search_past_its_limit_is_refused(memory_board):
    store = BoardStore(memory_board, index=BY_WORDS, search_limit=3)
    store.batch(PutOp(("a",), str(n), {"n": n, "text": "tea"}) for n in range(4))

    with pytest.raises(swarmboard.Invalid, match="more than 3 items"):
        store.search(("a",), query="tea")
    assert len(store.search(("a",), query="tea", filter={"n": {"$gt": 0}})) == 3
    assert len(store.search(("a",))) == 4


@pytest.mark.parametrize("adapter", [BoardSaver, BoardStore])
def test_a_file_name_in_place_of_a_board_is_refused(adapter):
    with pytest.raises(swarmboard.Invalid, match="takes a board"):
        adapter("board.db")


def test_reads_keep_an_item_and_its_vectors_alive_without_changing_its_times(board):
    store = BoardStore(board, index=BY_WORDS)
    with Clock(board) as clock:
        created = clock.now
        store.put(("a",), "k", {"text": "rain"})
        clock.advance(5)
        updated = clock.now
        store.put(("a",), "k", {"text": "tea"}, ttl=1)

        for seconds in [1, 59, 59, 59, 30, 59, 59, 59]:
            clock.advance(seconds)
            [item] = store.search(("a",), query="tea")
            assert (item.score, item.created_at, item.updated_at) == (1, created, updated)
        clock.advance(59)
        assert store.get(("a",), "k")
        clock.advance(59)
        assert store.get(("a",), "k", refresh_ttl=False)
        clock.advance(2)
        assert store.get(("a",), "k") is None


def test_another_agents_lock_stops_a_put_but_not_a_read(memory_board):
    store = BoardStore(memory_board)
    store.put(("a",), "k", {"n": 1}, ttl=1)

    with memory_board.as_agent("other").lock(store.entry_path(("a",))):
        with pytest.raises(swarmboard.Locked):
            store.put(("a",), "k", {"n": 2})
        assert store.get(("a",), "k").value == {"n": 1}


async def test_async_graph_uses_the_store_with_an_async_embedding_function(aboard):
    async def embed(texts):
        return count_words(texts)

    async def remember(state, *, store):
        await asyncio.gather(*(store.aput(("a",), word, {"text": word}) for word in WORDS))
        [item] = await store.asearch(("a",), query=state["messages"][-1].content, limit=1)
        return {"messages": [item.key]}

    store = BoardStore(aboard, index=BY_WORDS | {"embed": embed})
    builder = StateGraph(MessagesState).add_node(remember).add_edge(START, "remember")

    result = await builder.compile(store=store).ainvoke({"messages": ["more coffee"]})

    assert result["messages"][-1].content == "coffee"


def indexed(board, **changes):
    return BoardStore(board, index=BY_WORDS | changes)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda board: indexed(board).put(("a",), "k", {"when": {1}}), "/when"),
        (lambda board: indexed(board).put(("a",), "k", ["text"]), "must be a dict"),
        (lambda board: indexed(board).put(("a",), "k", {}, ttl=-1), "ttl"),
        (lambda board: indexed(board).search(("b",), filter={"n": {"$in": []}}), r"'\$in'"),
        (lambda board: indexed(board).search((), limit=-1), "negative"),
        (lambda board: indexed(board).batch([PutOp(("a",), "k", None), "get"]), "no operation"),
        (lambda board: indexed(board, dims=4).put(("a",), "k", {"text": "a"}), "`dims` is 4"),
        (lambda board: indexed(board, embed=lambda _: []).put(("a",), "k", {"text": "a"}), "0 vec"),
        (lambda board: indexed(board, dims=8, embed=scatter).search((), query="a"), "3 dimensions"),
    ],
)
def test_bad_call_names_its_cause_and_changes_nothing(memory_board, call, message):
    indexed(memory_board).put(("a",), "k", {"text": "tea"})

    with pytest.raises(swarmboard.Invalid, match=message):
        call(memory_board)

    assert memory_board.revision() == 1


def test_batch_refuses_a_label_that_could_pass_for_a_key(memory_board):
    with pytest.raises(InvalidNamespaceError):
        BoardStore(memory_board).batch([PutOp(("a", ".k"), "k", {})])
