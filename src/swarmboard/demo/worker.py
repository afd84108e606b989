"""One worker process. Its orders come on standard input, where no process list shows a password."""

import json
import os
import sys
import threading
import warnings
from pathlib import Path

from swarmboard.client.connecting import connect
from swarmboard.demo.agents import build_swarm


def main() -> None:
    orders = json.loads(sys.stdin.readline())
    # Parsing warns about the reviewed code, which is no news about this process.
    warnings.filterwarnings("ignore", module="<unknown>")
    number = orders["number"]
    swarm = build_swarm(
        Path(orders["folder"]), number, pace=orders["pace"], doomed=orders["doomed"]
    )

    def stop_with_the_demo() -> None:
        os.read(sys.stdin.fileno(), 1)
        swarm.stop(grace=0)

    with connect(orders["url"], board=orders["board"], agent=f"worker-{number}") as board:
        threading.Thread(target=stop_with_the_demo, daemon=True).start()
        swarm.run(board)


if __name__ == "__main__":
    main()
