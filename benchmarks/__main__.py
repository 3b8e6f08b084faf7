"""`python -m benchmarks [NAME...]` prints a Markdown table and writes `results.json`."""

import os
import sys
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from unittest.mock import patch

from benchmarks.harness import DATA, Comparison, benchmark_rows, in_own_process
from streetnet_platform.common.files import write_json

BENCHMARKS = (
    "snapping",
    "labelling",
    "hog",
    "downloads",
    "sparse_coding",
    "locating",
    "modalities",
    "gallery_studies",
    "crime_table",
    "training",
    "backbone",
    "gpu",
    "streaming",
    "updates",
    "growth",
)


# Where the processor has more than AVX2, these run again with it held to that.
ALSO_ON_AVX2 = ("training", "backbone")
AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
}


def measured(name: str) -> Iterator[Comparison]:
    """Each in a process of its own, so that none inherits another's memory or settings."""
    yield from in_own_process(benchmark_rows, name)[0]
    if name in ALSO_ON_AVX2 and "avx512" in Path("/proc/cpuinfo").read_text():
        with patch.dict(os.environ, AVX2):
            rows, _ = in_own_process(benchmark_rows, name)
        yield from (replace(row, work=f"AVX2: {row.work}") for row in rows)


def main() -> None:
    if not DATA.is_dir():
        sys.exit(f"{DATA} is missing. Set STREETNET_DATA as docs/performance.md describes.")
    print("| Work | Peer | Ours | Peer's | Ratio | Target |\n|---|---|---|---|---|---|")
    results = []
    for name in sys.argv[1:] or BENCHMARKS:
        for row in measured(name):
            figures = ["", "", ""]
            if row.ratio:
                figures[:2] = f"{row.peer_s:.3f} s", f"{row.ratio:.3g}×"
            if row.target:
                figures[2] = f"{row.target:.3g}×" + ("" if row.ratio >= row.target else ", missed")
            print(
                "|",
                " | ".join([row.work, row.peer, f"{row.ours_s:.3f} s", *figures]),
                "|",
                flush=True,
            )
            results.append(asdict(row) | {"ratio": row.ratio})
    write_json(Path(__file__).with_name("results.json"), results)


if __name__ == "__main__":
    main()
