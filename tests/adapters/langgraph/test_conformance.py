from langgraph.checkpoint.conformance import checkpointer_test, validate

from swarmboard.adapters.langgraph import BoardSaver


async def test_passes_every_check_of_langgraphs_conformance_suite(aboard):
    @checkpointer_test(name="BoardSaver")
    async def saver():
        yield BoardSaver(aboard)

    results = (await validate(saver)).results.values()

    assert [failure for result in results for failure in result.failures] == []
    assert all(result.detected for result in results)
    assert sum(result.tests_passed for result in results) == 81
