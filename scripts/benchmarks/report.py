"""Measures the report on two synthetic runs: how fast its page opens and filters, and the commands' peak memory."""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

from benchmarks.analysis import other_run, pack_run
from benchmarks.processes import print_table, timed

OPENINGS = 3
# Each entry sets one control of the form, and is timed from the unfiltered list.
FILTERS = [
    ("search", "word4711"),
    ("search", "word12 word345"),
    ("search", "absent"),
    ("error", "wrong"),
    ("wrong", "B"),
    ("right", "A"),
]
# A timer that a frame's callback sets runs after that frame has been drawn.
NEXT_FRAME = "await new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
TIME_OPENING = f"async () => {{ {NEXT_FRAME}; return performance.now() / 1000; }}"
TIME_FILTER = f"""async ([name, value]) => {{
  document.getElementById("clear").click();
  const control = document.querySelector(`[name=${{name}}]`);
  control.scrollIntoView();
  {NEXT_FRAME};
  const start = performance.now();
  control.value = value;
  control.dispatchEvent(new Event("input", {{ bubbles: true }}));
  {NEXT_FRAME};
  return (performance.now() - start) / 1000;
}}"""


def time_page(path: Path) -> tuple[float, float]:
    """Returns the seconds until the page is drawn and those of its slowest filter, as medians over the openings."""
    from support.browser import chromium

    openings, slowest_filters = [], []
    with chromium() as browser:
        for _ in range(OPENINGS):
            with browser.new_page() as page:
                page.goto(path.as_uri(), timeout=0)
                openings.append(page.evaluate(TIME_OPENING))
                slowest_filters.append(max(page.evaluate(TIME_FILTER, list(choice)) for choice in FILTERS))
    return median(openings), median(slowest_filters)


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser("scripts/bench report", description=__doc__)
    parser.add_argument("--items", type=int, nargs="+", default=[20_000, 200_000])
    rows = []
    for size in parser.parse_args(argv).items:
        for kind, make in (("The pack's", pack_run), ("Another", other_run)):
            with tempfile.TemporaryDirectory() as scratch:
                folder, page = Path(scratch), Path(scratch) / "report.html"
                # Other processes write the runs, because a command's peak memory starts from that of this process.
                with ProcessPoolExecutor() as executor:
                    runs = list(executor.map(make, [folder / "old", folder / "new"], [size] * 2, [0, 1]))
                _, compare_memory = timed(["lm-eval-ext", "compare", *runs, "--tolerance", 0.1])
                written = timed(["lm-eval-ext", "report", *runs, "--output", page])
                rows.append((kind, size, compare_memory, *written, page.stat().st_size / 1e6, *time_page(page)))
    headers = ("Tasks", "Items", "compare, MB", "report, s", "report, MB", "Page, MB", "Opens, s", "Slowest filter, s")
    print_table(rows, headers)
