"""Run every benchmark, or those named: `python -m benchmarks [NAME...]`."""

import subprocess
import sys
from pathlib import Path

scripts = [
    path.stem
    for path in sorted(Path(__file__).parent.glob("[a-z]*.py"))
    if '__name__ == "__main__"' in path.read_text()
]
for name in sys.argv[1:] or scripts:
    print(f"\n## {name}", flush=True)
    # A process each, so that one's peak memory and warm-up do not count for the next.
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
