import asyncio
import datetime
import random

import pytest
from google.adk import Agent, Runner
from google.adk.agents import ParallelAgent, SequentialAgent
from google.adk.errors import StaleSessionError
from google.adk.errors.already_exists_error import AlreadyExistsError
from google.adk.errors.session_not_found_error import SessionNotFoundError
from google.adk.events import Event
from google.adk.models import BaseLlm, LlmResponse
from google.adk.sessions import BufferedSessionService, InMemorySessionService, Session
from google.adk.sessions.base_session_service import GetSessionConfig
from google.genai import types

import swarmboard
from swarmboard.adapters.adk import BoardSessionService
from tests.support.processes import Child

USER = {"app_name": "shop", "user_id": "u1"}
CHAT = {**USER, "session_id": "chat"}


def content(role, part):
    return types.Content(
        role=role, parts=[types.Part(text=part) if isinstance(part, str) else part]
    )


class Scripted(BaseLlm):
    model: str = "scripted"
    replies: list
    requests: list = []  # noqa: RUF012

    async def generate_content_async(self, llm_request, stream=False):
        self.requests.append(llm_request)
        yield LlmResponse(content=content("model", self.replies.pop(0)))


def agent(name, *replies, **options):
    return Agent(name=name, model=Scripted(replies=list(replies)), **options)


def call(tool, **args):
    return types.Part.from_function_call(name=tool, args=args)


def runner(service, root):
    return Runner(app_name="shop", agent=root, session_service=service, auto_create_session=True)


async def turn(service, root, text):
    events = runner(service, root).run_async(
        user_id="u1", session_id="chat", new_message=types.UserContent(text)
    )
    return [event async for event in events]


def said(text, **options):
    return Event(author="user", content=content("user", text), **options)


def texts(session):
    return [event.content.parts[0].text for event in session.events]


@pytest.fixture
def service(aboard):
    return BoardSessionService(aboard)


async def test_the_runner_resumes_with_the_events_and_state_of_earlier_turns(aboard, service):
    def add_to_cart(item: str, tool_context) -> dict:
        tool_context.state.update(
            {"cart": [item], "user:name": "Zoë", "app:open": True, "temp:token": "fleeting"}
        )
        return {"added": f"{item}\x00", "coupon": None}

    clerk = agent("clerk", call("add_to_cart", item="tea"), "Added.", "Tea.", tools=[add_to_cart])
    root = agent("root", call("transfer_to_agent", agent_name="clerk"), sub_agents=[clerk])

    events = await turn(service, root, "Buy tea.")
    [answer] = await turn(BoardSessionService(aboard), root, "What did I buy?")

    session = await service.get_session(**CHAT)
    assert answer.author == "clerk"
    assert clerk.model.requests[-1].contents[0].parts[0].text == "Buy tea."
    assert session.events[1:-2] == events
    assert session.state == {"cart": ["tea"], "user:name": "Zoë", "app:open": True}
    assert "fleeting" not in str(await aboard.log())


@pytest.mark.filterwarnings("ignore:.*deprecated in favor of Workflow")
async def test_temp_state_reaches_the_next_agent_and_parallel_agents_all_append(service):
    readers = [agent(name, name, instruction="Use {temp:plan}", output_key=name) for name in "ab"]
    planner = agent("planner", "the plan", output_key="temp:plan")
    both = ParallelAgent(name="both", sub_agents=readers)

    await turn(service, SequentialAgent(name="root", sub_agents=[planner, both]), "Go.")

    assert "Use the plan" in readers[0].model.requests[0].config.system_instruction
    assert (await service.get_session(**CHAT)).state == {"a": "a", "b": "b"}


async def test_the_runner_rewinds_state(service):
    root = agent("root", "one", "two", output_key="last")
    await turn(service, root, "First.")
    [second] = await turn(service, root, "Second.")

    await runner(service, root).rewind_async(
        user_id="u1", session_id="chat", rewind_before_invocation_id=second.invocation_id
    )

    assert (await service.get_session(**CHAT)).state == {"last": "one"}


def test_a_sync_board_serves_the_sync_runner(board):
    run = runner(BoardSessionService(board), agent("root", "one", "two")).run
    for text in ("First.", "Second."):
        list(run(user_id="u1", session_id="chat", new_message=types.UserContent(text)))

    assert board.length("adk/shop/users/u1/sessions/chat") == 4


async def test_generated_calls_agree_with_adks_own_service(service):
    reference, rng = InMemorySessionService(), random.Random(6)

    async def act(on, action, names, state, event, config):
        user = {"app_name": names["app_name"], "user_id": names["user_id"]}
        match action:
            case "create":
                try:
                    return (await on.create_session(**names, state=state)).state
                except AlreadyExistsError:
                    return "exists"
            case "append" if session := await on.get_session(**names):
                await on.append_event(session, event.model_copy(deep=True))
                return session.state, session.events
            case "get" if session := await on.get_session(**names, config=config):
                return session.state, session.events
            case "list" | "list all":
                user["user_id"] = user["user_id"] if action == "list" else None
                listed = (await on.list_sessions(**user)).sessions
                return [(s.app_name, s.user_id, s.id, s.state, s.events) for s in listed]
            case "user":
                return await on.get_user_state(**user)
            case "delete":
                return await on.delete_session(**names)

    actions = {"create": 3, "append": 9, "get": 4, "list": 1, "list all": 1, "user": 1, "delete": 1}
    for number in range(250):
        [action] = rng.choices(list(actions), actions.values())
        names = {name: rng.choice(["x", "x/y"]) for name in CHAT}
        state = {
            rng.choice(["", "app:", "user:", "temp:"]) + rng.choice(["", "k", "k/"]): value
            for value in rng.sample([None, number, {str(number): None}], rng.randrange(3))
        }
        # Later than any creation, so that the order of a listing does not rest on the clock.
        event = said("hi", state=state, timestamp=1e10 + number, partial=number % 9 == 0)
        config = GetSessionConfig(
            num_recent_events=rng.choice([None, 0, 2]),
            after_timestamp=rng.choice([None, 1e10 + number - 40]),
        )
        step = (action, names, state, event, config)
        assert await act(service, *step) == await act(reference, *step), (number, action)


async def test_no_name_reaches_another_app_user_session_or_key(service, awkward_names):
    everyone = [{**CHAT, part: name} for part in CHAT for name in awkward_names]
    for names in everyone:
        await service.create_session(**names, state={"k": ascii(names)})
    keys = {scope + name: 1 for scope in ("", "app:", "user:") for name in awkward_names[:-1]}
    await service.create_session(app_name="", user_id="", session_id="keys", state=keys)

    assert [s.state for s in (await service.list_sessions(app_name="")).sessions] == [keys]
    assert [s.id for s in (await service.list_sessions(**USER)).sessions] == awkward_names
    for names in everyone:
        assert (await service.get_session(**names)).state == {"k": ascii(names)}
        await service.delete_session(**names)


async def test_a_session_without_an_id_gets_its_own(service):
    made = [
        await service.create_session(**USER),
        await service.create_session(**USER, session_id=""),
    ]

    assert (await service.list_sessions(**USER)).sessions == made
    assert made[0].id != made[1].id


async def test_creating_a_session_twice_changes_no_shared_state(service):
    await service.create_session(**CHAT)

    with pytest.raises(AlreadyExistsError, match="chat"):
        await service.create_session(**CHAT, state={"user:name": "x"})

    assert await service.get_user_state(**USER) == {}


async def test_events_keep_their_bytes_and_the_order_of_their_appends(service):
    session = await service.create_session(**CHAT)
    image = types.Part.from_bytes(data=b"\xff\xfe\x00", mime_type="image/png")
    events = [
        said(image, timestamp=3),
        said(types.Part(text="x", thought_signature=b"\xfb\xff"), timestamp=1),
        said("y", timestamp=1, long_running_tool_ids={"a", "b"}, output={"big": 2**80}),
    ]

    await service.append_events(session, events)

    assert await service.get_session(**CHAT) == session
    assert session.events == events


async def test_values_become_json_by_adks_rules(service):
    state = {"day": datetime.date(2030, 1, 2), "pair": (1, 2), "nan": float("nan")}
    session = await service.create_session(**CHAT, state=state)
    await service.append_event(session, said("x", state={"raw": b"hi"}, avg_logprobs=-float("inf")))

    loaded = await service.get_session(**CHAT)

    assert loaded.state == {"day": "2030-01-02", "pair": [1, 2], "nan": None, "raw": "hi"}
    assert loaded.events[0].avg_logprobs is None


async def test_a_stale_session_is_refused_and_nothing_changes(aboard, service):
    session = await service.create_session(**CHAT)
    stale = await service.get_session(**CHAT)
    await service.append_event(session, said("first", timestamp=session.last_update_time))
    revision, event = await aboard.revision(), said("late", state={"app:k": 1, "temp:k": 1})

    with pytest.raises(StaleSessionError, match="chat"):
        await service.append_event(stale, event)

    assert await aboard.revision() == revision
    assert (stale.events, stale.state) == ([], {})
    session = await service.get_session(**CHAT)
    await service.append_event(session, event)
    assert session.state == {"app:k": 1, "temp:k": 1}


async def test_a_deleted_session_is_not_revived_or_taken_for_its_successor(aboard, service):
    old = await service.create_session(**CHAT)
    await service.delete_session(**CHAT)

    with pytest.raises(SessionNotFoundError, match="chat"):
        await service.append_event(old, said("late"))
    assert await aboard.streams() == []

    await service.create_session(**CHAT)
    with pytest.raises(StaleSessionError):
        await service.append_event(old, said("late"))


@pytest.mark.parametrize("config", [None, GetSessionConfig(num_recent_events=0)])
async def test_a_session_that_went_through_json_is_still_checked(service, config):
    await service.append_event(await service.create_session(**CHAT), said("first"))
    dumped = (await service.get_session(**CHAT, config=config)).model_dump_json()

    await service.append_event(Session.model_validate_json(dumped), said("second"))
    with pytest.raises(StaleSessionError):
        await service.append_event(Session.model_validate_json(dumped), said("third"))

    assert texts(await service.get_session(**CHAT)) == ["first", "second"]


async def test_a_session_outlives_compaction_of_the_board(aboard, service):
    session = await service.create_session(**CHAT)
    await service.append_event(session, said("first"))
    await aboard.compact((await aboard.put("other", 1, version=0)).version)

    await service.append_event(session, said("second"))

    assert texts(await service.get_session(**CHAT)) == ["first", "second"]


async def test_sessions_that_write_shared_state_at_once_each_commit_once(service, monkeypatch):
    sessions = [await service.create_session(**USER) for _ in range(8)]
    commit, attempts = swarmboard.AsyncTransaction.commit, []
    monkeypatch.setattr(
        swarmboard.AsyncTransaction, "commit", lambda tx: attempts.append(tx) or commit(tx)
    )

    await asyncio.gather(
        *(
            service.append_event(session, said("x", state={"user:last": n, f"user:{n}": n}))
            for n, session in enumerate(sessions)
        )
    )

    state = await service.get_user_state(**USER)
    assert state.pop("last") in range(8)
    assert state == {str(n): n for n in range(8)}
    assert len(attempts) == 8


async def test_an_append_goes_again_when_another_writer_changes_shared_state(
    aboard, service, monkeypatch
):
    session = await service.create_session(**CHAT)
    commit = swarmboard.AsyncTransaction.commit

    async def commit_after_another_writer(tx):
        monkeypatch.setattr(swarmboard.AsyncTransaction, "commit", commit)
        await tx.peek("anything")  # fixes the snapshot
        await aboard.put("adk/shop/state/k", "theirs", version=0)
        return await commit(tx)

    monkeypatch.setattr(swarmboard.AsyncTransaction, "commit", commit_after_another_writer)
    await service.append_event(session, said("x", state={"app:k": "ours"}))

    assert [event.value for event in await aboard.log(path="adk/shop/state")] == ["theirs", "ours"]
    assert await service.get_session(**CHAT) == session


async def test_appends_through_one_session_object_take_turns(service):
    session = await service.create_session(**CHAT)

    await asyncio.gather(*(service.append_event(session, said(text)) for text in "abcd"))

    assert texts(session) == texts(await service.get_session(**CHAT)) == list("abcd")


async def test_a_cancelled_append_leaves_the_session_usable(service):
    session = await service.create_session(**CHAT)
    appending = asyncio.create_task(service.append_event(session, said("cancelled")))
    await asyncio.sleep(0)
    appending.cancel()

    await service.append_event(session, said("next"))

    assert texts(session) == texts(await service.get_session(**CHAT)) == ["cancelled", "next"]


async def test_a_batch_is_stored_whole_or_not_at_all(aboard, service):
    session = await service.create_session(**CHAT)
    batch = [said("a", state={"k": 1}), said("…", partial=True), said("b", state={"k": 2})]

    with pytest.raises(swarmboard.Invalid):
        await service.append_events(session, [*batch, said("c", state={"k" * 2000: 1})])
    assert await service.append_events(session, batch) == batch

    assert await aboard.revision() == 2
    assert await service.get_session(**CHAT) == session
    assert (texts(session), session.state) == (["a", "b"], {"k": 2})


@pytest.mark.filterwarnings("ignore:.*EXPERIMENTAL")
async def test_adks_write_buffer_works_in_front(service):
    buffered, root = BufferedSessionService(service), agent("root", "one", "two", output_key="k")

    await turn(buffered, root, "First.")
    await turn(buffered, root, "Second.")
    await buffered.flush()

    session = await service.get_session(**CHAT)
    assert (texts(session), session.state) == (["First.", "one", "Second.", "two"], {"k": "two"})


async def test_a_deleted_session_is_gone_from_history_and_shared_state_stays(aboard, service):
    session = await service.create_session(**CHAT, state={"card": "secret 1"})
    await service.append_event(session, said("secret 2", state={"pin": "secret 3", "user:k": 1}))
    assert "secret" in str(await aboard.log())

    await service.delete_session(**CHAT)

    assert "secret" not in str(await aboard.log())
    assert await aboard.document() == {"adk/shop/users/u1/state/k": 1}


async def test_an_append_logs_only_the_state_that_it_changes(aboard, service):
    session = await service.create_session(**CHAT, state={"document": "long text"})

    for number in range(3):
        await service.append_event(session, said("x", state={"turn": number}))

    assert str(await aboard.log()).count("long text") == 1


def count_up(url, start):
    async def count(service):
        done = 0
        while done < 15:
            session = await service.get_session(**CHAT)
            number = session.state["count"] + 1
            try:
                await service.append_event(session, said(str(number), state={"count": number}))
                done += 1
            except StaleSessionError:
                continue

    with swarmboard.connect(url) as board:
        start()
        asyncio.run(count(BoardSessionService(board)))


def count_up_elsewhere(parent, urls):
    for url in urls:
        count_up(url, parent.send)


def test_two_processes_on_one_session_lose_nothing(sqlite_url, postgres_url):
    urls = [sqlite_url, postgres_url]  # one child for both, as it is slow to import ADK
    for url in urls:
        with swarmboard.connect(url) as board:
            asyncio.run(BoardSessionService(board).create_session(**CHAT, state={"count": 0}))

    with Child(count_up_elsewhere, urls) as child:
        for url in urls:
            count_up(url, child.receive)
        child.result()

    for url in urls:
        with swarmboard.connect(url) as board:
            session = asyncio.run(BoardSessionService(board).get_session(**CHAT))
        assert session.state == {"count": 30}
        assert texts(session) == [str(number) for number in range(1, 31)]
