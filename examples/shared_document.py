"""Two agents edit one document, and neither edit is lost.

python examples/shared_document.py [URL]
"""

import sys
import uuid

import swarmboard

url = sys.argv[1] if len(sys.argv) > 1 else ":memory:"

with swarmboard.connect(url, board=f"example-{uuid.uuid4().hex[:8]}") as board:
    architect, coder = board.as_agent("architect"), board.as_agent("coder")
    board.put("project", {"architecture": None, "code": None}, version=0)

    # Both read version 1.
    architects_copy, coders_copy = architect.get("project"), coder.get("project")

    design = {**architects_copy.value, "architecture": "event-driven"}
    architect.put("project", design, version=architects_copy.version)

    try:
        # This would wipe out the architecture, which the coder has not seen.
        coder.put("project", {**coders_copy.value, "code": "main.py"}, version=coders_copy.version)
    except swarmboard.Conflict as error:
        print(f"Refused: expected {error.expected}, found {error.found}, by the {error.agent}")
        # `update` reads, changes and writes back, again and again until it is not refused.
        coder.update("project", lambda project: {**project, "code": "main.py"})

    project = board.get("project")
    print(f"Version {project.version}: {project.value}")
