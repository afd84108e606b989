"""The OpenAPI document, and requests generated from it.

`SWARMBOARD_TEST_EXAMPLES=200` makes a long run of it, with requests that break the document too.
"""

import os
import re
from contextlib import suppress
from pathlib import Path

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis.errors import Unsatisfiable
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from swarmboard.client.remote import requests
from swarmboard.client.remote.operations import BY_NAME
from swarmboard.server import openapi, watch
from tests.support.servers import TOKEN

EXAMPLES = int(os.environ.get("SWARMBOARD_TEST_EXAMPLES", "2"))


schemathesis.serializer.alias("application/jsonl", "text/plain")


def no_server_error(context, response, case):
    assert response.status_code < 500, response.text


def test_the_document_is_valid_and_lists_every_operation(served):
    document = served.http.get("/openapi.json").json()
    schemathesis.openapi.from_dict(document).validate()
    for name in BY_NAME:
        assert document["paths"][f"/v1/{name}"]["post"]["summary"]


async def no_events(*arguments):
    yield b""


@pytest.mark.timeout(120 + 30 * EXAMPLES)
def test_no_generated_request_makes_the_server_fail(served, monkeypatch):
    monkeypatch.setattr(requests, "LONGEST_WAIT", 0.01)
    monkeypatch.setattr(watch, "_stream", no_events)
    schema = schemathesis.openapi.from_dict(openapi.document())
    operations = [each.ok() for each in schema.get_all_operations()]
    checks = [no_server_error, response_schema_conformance, content_type_conformance]
    tokens = [TOKEN, served.token(paths=["0"], kinds=["0"])]
    served.board.put("0", {}, version=0)
    served.board.post("0", id="0")
    served.board.claim().detach()
    succeeded = set()

    def send(case):
        # A board that does not exist would refuse every request at the door.
        if isinstance(case.query, dict):
            case.query.pop("board", None)
        for token in tokens:
            reply = case.call(served.address, headers={"Authorization": f"Bearer {token}"})
            case.validate_response(reply, checks=checks)
            if reply.status_code < 300:
                succeeded.add(case.operation.label)

    limits = settings(
        max_examples=EXAMPLES,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    for operation in sorted(operations, key=lambda each: each.path == "/v1/drop"):
        limits(given(operation.as_strategy())(send))()
        if EXAMPLES >= 10:
            wrong = operation.as_strategy(generation_mode=schemathesis.GenerationMode.NEGATIVE)
            with suppress(Unsatisfiable):  # it has no input to get wrong
                limits(given(wrong)(send))()
    assert len(succeeded) > len(operations) / 3


def test_the_reference_gives_each_operation_with_its_permission():
    page = (Path(__file__).parents[2] / "docs/reference/http.md").read_text()
    rows = re.findall(r"^\|[^|]*\| (`.*) \| (read|write|manage|admin) \|$", page, re.MULTILINE)
    listed = {
        name: needs for names, needs in rows for name in re.findall(r"(?:^|, )`(\w+)`", names)
    }
    assert listed == {name: declared.permission for name, declared in BY_NAME.items()}
