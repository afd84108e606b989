import asyncio
import random
from contextlib import closing
from types import SimpleNamespace

import apsw
import pytest
from agents import Agent, RunConfig, Runner, RunState, SQLiteSession, function_tool
from agents.extensions.memory import EncryptedSession
from agents.memory import OpenAIResponsesCompactionSession, Session
from agents.testing import ScriptedModel, assistant_message, function_call
from cryptography.fernet import InvalidToken

import swarmboard
from swarmboard.adapters.openai_agents import BoardSession
from tests.support.processes import Child


def said(*texts):
    return [{"role": "user", "content": text} for text in texts]


def replying(*texts):
    return Agent(name="a", model=ScriptedModel([[assistant_message(text)] for text in texts]))


@pytest.fixture
def session(aboard):
    return BoardSession("chat", aboard)


@function_tool
def look_up(order: int) -> str:
    return f"order {order}\x00 is lost"


async def converse(session, run):
    """Two turns, with a handoff and a tool call. Returns what the model last saw."""
    model = ScriptedModel(
        [
            [function_call("transfer_to_support", {}, call_id="1")],
            [function_call("look_up", {"order": 7}, call_id="2")],
            [assistant_message("It is lost.")],
            [assistant_message("Refunded.")],
        ]
    )
    support = Agent(name="support", model=model, tools=[look_up])
    await run(Agent(name="triage", model=model, handoffs=[support]), "Where?", session=session)
    await run(support, "Refund it.", session=session)
    return model.calls[-1].input


async def run_streamed(*args, **kwargs):
    async for _ in Runner.run_streamed(*args, **kwargs).stream_events():
        pass


@pytest.mark.parametrize("run", [Runner.run, run_streamed])
async def test_handoffs_and_tool_calls_are_kept_as_in_the_sdks_own_session(session, run):
    reference = SQLiteSession("chat")

    seen = await converse(session, run)

    assert isinstance(session, Session)
    assert seen == await converse(reference, run)
    assert seen[4]["output"] == "order 7\x00 is lost"
    assert await session.get_items() == await reference.get_items()
    reference.close()


def test_a_sync_board_serves_runs_on_one_event_loop_after_another(board):
    agent, session = replying("one", "two"), BoardSession("chat", board)

    asyncio.run(Runner.run(agent, "first", session=session))
    asyncio.run(Runner.run(agent, "second", session=session))

    assert len(agent.model.calls[1].input) == 3
    assert [item.agent for item in board.read("openai-agents/chat")] == ["tester"] * 4


async def test_a_run_that_waited_for_approval_resumes_without_repeating_items(aboard, session):
    @function_tool(needs_approval=True)
    def refund() -> str:
        return "done"

    steps = [[function_call("refund", {}, call_id="1")], [assistant_message("Refunded.")]]
    agent = Agent(name="a", model=ScriptedModel(steps), tools=[refund])
    paused = await Runner.run(agent, "Refund it.", session=session)
    state = await RunState.from_json(agent, paused.to_state().to_json())
    state.approve(state.get_interruptions()[0])

    await Runner.run(agent, state, session=BoardSession("chat", aboard))

    kinds = [item.get("role") or item["type"] for item in await session.get_items()]
    assert kinds == ["user", "function_call", "function_call_output", "assistant"]


async def test_generated_calls_agree_with_the_sdks_own_session(session):
    reference, rng = SQLiteSession("chat"), random.Random(6)
    for number in range(150):
        method, *args = rng.choices(
            [
                ("add_items", said(*(f"{number}.{n}" for n in range(rng.randrange(4))))),
                ("get_items", rng.choice([None, 0, 1, 3, 2**31 - 1])),
                ("pop_item",),
                ("clear_session",),
            ],
            weights=[6, 6, 6, 1],
        )[0]
        assert await getattr(session, method)(*args) == await getattr(reference, method)(*args)
    reference.close()


async def test_a_limit_comes_from_the_call_or_else_from_the_settings(aboard):
    session = BoardSession("chat", aboard, session_settings={"limit": 2})
    await session.add_items(said("a", "b", "c"))

    assert await session.get_items() == said("b", "c")
    assert await session.get_items(3) == said("a", "b", "c")
    assert await session.get_items(-1) == []
    agent = replying("d")
    config = RunConfig(session_settings={"limit": 1})
    await Runner.run(agent, "next", session=session, run_config=config)
    assert agent.model.calls[0].input == said("c", "next")


async def test_no_name_reaches_another_conversation(aboard, awkward_names):
    sessions = [BoardSession(name, aboard) for name in ["", *awkward_names]]
    sessions.append(BoardSession("a", aboard, path="elsewhere/"))
    for number, session in enumerate(sessions):
        await session.add_items(said(str(number)))

    for number, session in enumerate(sessions):
        assert await session.get_items() == said(str(number))
        await session.clear_session()


async def test_a_batch_with_an_item_that_is_not_json_adds_nothing(session):
    with pytest.raises(swarmboard.Invalid, match="content"):
        await session.add_items(said("fine", b"bytes"))

    assert await session.get_items() == []


async def test_what_is_popped_or_cleared_is_gone_from_history(aboard, session):
    await session.add_items(said("first secret", "second secret"))

    await session.pop_item()
    history = str(await aboard.log())
    assert "first secret" in history and "second secret" not in history

    await session.clear_session()
    assert "secret" not in str(await aboard.log())
    assert await aboard.streams() == []


async def test_a_pop_that_cannot_erase_history_does_not_claim_to_have_done_nothing(
    session, monkeypatch
):
    async def unavailable(*args, **kwargs):
        raise swarmboard.Unavailable("The database is away.")

    await session.add_items(said("a", "b"))
    monkeypatch.setattr(swarmboard.AsyncBoard, "purge", unavailable)

    with pytest.raises(swarmboard.OutcomeUnknown, match="were removed"):
        await session.pop_item()
    assert await session.get_items() == said("a")


def test_a_file_name_in_place_of_the_board_is_explained():
    with pytest.raises(swarmboard.Invalid, match="swarmboard.connect"):
        BoardSession("chat", "sessions.db")


async def test_a_cancelled_write_has_settled_when_its_caller_hears_of_it(session):
    adding = asyncio.create_task(session.add_items(said("a")))
    await asyncio.sleep(0)
    adding.cancel()

    with pytest.raises(asyncio.CancelledError):
        await adding
    assert await session.get_items() == said("a")


async def test_a_write_that_waits_for_the_database_outlasts_repeated_cancellation(tmp_path):
    path = str(tmp_path / "board.db")
    with swarmboard.connect(path) as board, closing(apsw.Connection(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        adding = asyncio.create_task(BoardSession("chat", board).add_items(said("a")))
        for _ in range(20):
            await asyncio.sleep(0)
            adding.cancel()
        gave_up = adding.done()
        other.execute("ROLLBACK")

        with pytest.raises(asyncio.CancelledError):
            await adding
        assert not gave_up
        assert board.length("openai-agents/chat") == 1


async def test_each_item_is_popped_once_or_stays_while_others_push_and_pop(aboard):
    async def push_and_pop(name):
        session, popped = BoardSession("chat", aboard), []
        for number in range(10):
            await session.add_items(said(f"{name}{number}"))
            popped.append((await session.pop_item())["content"])
        return popped

    popped = await asyncio.gather(*map(push_and_pop, "abcd"))

    assert sorted(text for texts in popped for text in texts) == [
        f"{name}{number}" for name in "abcd" for number in range(10)
    ]


def add_pairs(url, name, start):
    async def add(session):
        for number in range(25):
            await session.add_items(said(f"{name} {number}", f"{name} {number}"))

    with swarmboard.connect(url) as board:
        start()
        asyncio.run(add(BoardSession("chat", board)))


def add_pairs_elsewhere(parent, urls):
    for url in urls:
        add_pairs(url, "child", parent.send)


def test_two_processes_lose_nothing_and_each_calls_items_stay_together(sqlite_url, postgres_url):
    urls = [sqlite_url, postgres_url]  # one child for both, as it is slow to import the SDK
    with Child(add_pairs_elsewhere, urls) as child:
        for url in urls:
            add_pairs(url, "parent", child.receive)
        child.result()

    for url in urls:
        with swarmboard.connect(url) as board:
            texts = [item.value["content"] for item in board.read("openai-agents/chat")]
        assert texts[::2] == texts[1::2]
        for name in ("parent", "child"):
            own = [text for text in texts[::2] if text.startswith(name)]
            assert own == [f"{name} {number}" for number in range(25)]


async def test_a_pop_with_the_wrong_key_removes_nothing(session):
    await EncryptedSession("chat", session, "right").add_items(said("a", "b"))

    with pytest.raises(InvalidToken):
        await EncryptedSession("chat", session, "wrong").pop_item()

    assert await EncryptedSession("chat", session, "right").get_items() == said("a", "b")


def compacting(session, meanwhile=None):
    async def compact(**request):
        if meanwhile:
            await meanwhile()
        return SimpleNamespace(output=said("summary"))

    return OpenAIResponsesCompactionSession(
        "chat",
        session,
        client=SimpleNamespace(responses=SimpleNamespace(compact=compact)),
        compaction_mode="input",
        should_trigger_compaction=lambda context: True,
    )


async def test_compaction_replaces_the_conversation_in_one_commit(aboard, session):
    await Runner.run(replying("long answer"), "long question", session=compacting(session))

    assert await session.get_items() == said("summary")
    [summary], [cut] = await aboard.read(session.stream), await aboard.log(type="truncate")
    assert summary.revision == cut.revision
    assert "long" not in str(await aboard.log())


async def test_compaction_gives_way_to_a_change_made_meanwhile(session):
    async def swap_the_answer():
        await session.pop_item()
        await session.add_items(said("correction"))

    await Runner.run(replying("answer"), "question", session=compacting(session, swap_the_answer))

    assert await session.get_items() == said("question", "correction")
