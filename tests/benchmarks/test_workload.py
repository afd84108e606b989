import subprocess
import sys
from pathlib import Path

from benchmarks.workload import peak_megabytes


def test_a_fresh_process_does_not_inherit_its_parents_peak_memory():
    ballast = b"x" * 200 * 2**20
    code = "from benchmarks.workload import peak_megabytes; print(peak_megabytes())"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[2])
    assert 0 < float(printed) < len(ballast) / 2**20 < peak_megabytes()
