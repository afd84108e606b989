"""An OpenAI Agents writer and a Google ADK reviewer settle a release note on one board.

    pip install ".[openai-agents,adk]"
    python examples/two_frameworks.py [URL]

One task goes back and forth between the two until the reviewer approves. Each framework keeps its
own conversation on the board, which is how the writer remembers the request in the second round.
Both models are scripted, so this needs no key and no network.
"""

import asyncio
import sys

import agents
from agents.testing import ModelStep, ScriptedModel, assistant_message
from google.adk import Agent, Runner
from google.adk.models import BaseLlm, LlmResponse
from google.genai import types

import swarmboard
from swarmboard.adapters.adk import BoardSessionService
from swarmboard.adapters.openai_agents import BoardSession

agents.set_tracing_disabled(True)


def write_offline(call):
    request, *later_turns = call.input
    note = f"New: {request['content']}."
    return [assistant_message(f"{note} Run `migrate` to upgrade." if later_turns else note)]


class ReviewOffline(BaseLlm):
    model: str = "offline"

    async def generate_content_async(self, llm_request, stream=False):
        draft = llm_request.contents[-1].parts[0].text
        verdict = "APPROVED" if "upgrade" in draft else "Say how to upgrade."
        usage = {"prompt_token_count": 0, "candidates_token_count": 0}
        yield LlmResponse(content=types.ModelContent(verdict), usage_metadata=usage)


writing_agent = agents.Agent(
    name="writer",
    instructions="Write a release note, and revise it when asked.",
    model=ScriptedModel([ModelStep(responder=write_offline)] * 2),
)
reviewing_agent = Agent(
    name="reviewer",
    instruction="Answer APPROVED, or say what the release note lacks.",
    model=ReviewOffline(),
)
swarm = swarmboard.Swarm()


@swarm.task("write")
async def writer(step):
    async def write():
        session = BoardSession(step.task.id, step.board)
        result = await agents.Runner.run(writing_agent, step.context["request"], session=session)
        return result.final_output

    draft = await step.once("write", write)
    print(f"writer (OpenAI Agents): {draft}")
    step.put(f"drafts/{step.task.id}", draft)
    await step.handoff("review")


@swarm.task("review")
async def reviewer(step):
    draft = (await step.get(f"drafts/{step.task.id}")).value

    async def review():
        runner = Runner(
            app_name="releases",
            agent=reviewing_agent,
            session_service=BoardSessionService(step.board),
            auto_create_session=True,
        )
        events = runner.run_async(
            user_id="writer", session_id=step.task.id, new_message=types.UserContent(draft)
        )
        *_, answer = [event async for event in events]
        return answer.content.parts[0].text

    verdict = await step.once("review", review)
    print(f"reviewer (ADK): {verdict}")
    if verdict == "APPROVED":
        step.put(f"published/{step.task.id}", draft)
        await step.complete(draft)
    else:
        await step.handoff("write", {"request": verdict})


async def main(url=":memory:"):
    async with await swarmboard.connect_async(url) as board:
        task = await board.post("write", {"request": "invoices round once, after tax"})
        await swarm.run_async(board, until_idle=True)

        print(f"\nPublished: {await board.result(task.id)}")
        for stream in await board.streams():
            print(f"{stream.name} holds {stream.length} items")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
