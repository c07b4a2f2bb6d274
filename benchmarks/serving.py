"""`/api/prob` under load on loopback, against an empty FastAPI route, and typing in the explorer.

It needs `wrk` and `chromium`.
"""

import re
import shutil
import statistics
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import LMSTORE, Bench, command, row, table
from playwright.sync_api import sync_playwright
from web import EMPTY_SERVER, serving

ROUTE = "/api/prob?word=word&history=like+to+write+this"
TYPED = (
    "it was not until the next morning that she thought of the letter , and then it was too late ."
)
# Both are timed inside the browser, in milliseconds.
ROUND_TRIP = """async () => {
  const start = performance.now();
  await (await fetch("/api/prob")).json();
  return performance.now() - start;
}"""
KEYSTROKE = """(key) => new Promise((resolve) => {
  const start = performance.now();
  new MutationObserver((_, observer) => {
    if (document.querySelector("#reading.stale, #next.stale")) return;
    observer.disconnect();
    document.body.getBoundingClientRect(); // lays the page out
    resolve(performance.now() - start);
  }).observe(document.body, { attributeFilter: ["class"], subtree: true });
  document.execCommand("insertText", false, key);
})"""


def load(port: int, seconds: int) -> tuple[float, str, str]:
    options = ["-t1", "-c16", f"-d{seconds}s", "--latency", "--timeout", "60s"]
    said = subprocess.run(
        ["wrk", *options, f"http://127.0.0.1:{port}{ROUTE}"],
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    failures = "; ".join(re.findall(r"(?:Non-2xx|Socket errors).*", said)) or "none"
    return (
        float(re.search(r"Requests/sec:\s+(\S+)", said)[1]),
        re.search(r"99%\s+(\S+)", said)[1],
        failures,
    )


def measure_typing(path: Path) -> None:
    """From a keystroke until its tokens and suggestions are laid out."""
    with (
        serving(*EMPTY_SERVER) as empty_port,
        serving(*LMSTORE, "serve", "--db", path) as port,
        sync_playwright() as playwright,
    ):
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"http://127.0.0.1:{empty_port}/api/prob")
        trips = [page.evaluate(ROUND_TRIP) for _ in TYPED * 3][len(TYPED) :]
        page.goto(f"http://127.0.0.1:{port}/")
        page.wait_for_selector("#ngrams table")
        keys = []
        for _ in range(3):
            page.fill("#text", "")
            page.wait_for_selector(".stale", state="detached")
            keys += [page.evaluate(KEYSTROKE, key) for key in TYPED]
    table("Typing in the explorer", "In Chromium", "Median", "p95", "Against the empty route")
    for name, times in (("An empty route's round trip", trips), ("A keystroke", keys)):
        median, slow = statistics.median(times), statistics.quantiles(times, n=20)[-1]
        row(name, f"{median:.1f} ms", f"{slow:.1f} ms", f"{median / statistics.median(trips):.1f}")


def measure(bench: Bench) -> None:
    path = shutil.copy(bench.store().path, bench.work / "served.duckdb")
    command("index", "--db", path)
    table(
        "HTTP, 16 connections",
        "Route",
        "Requests a second",
        "Against the empty route",
        "p99",
        "Failures",
    )
    with serving(*EMPTY_SERVER) as port:
        results = {"An empty FastAPI route": load(port, 5)}
    with serving(*LMSTORE, "serve", "--db", path) as port, ThreadPoolExecutor(1) as pool:
        load(port, 3)
        results["`/api/prob`"] = load(port, 5)
        rewrites = pool.submit(
            lambda: [command("fit", "other", "--order", 2, "--db", path) for _ in range(3)]
        )
        results["The same, while the store is rewritten three times"] = load(port, 20)
        rewrites.result()
    for name, (rate, slowest, failures) in results.items():
        row(
            name,
            f"{rate:,.0f}",
            f"{rate / results['An empty FastAPI route'][0]:.2f}",
            slowest,
            failures,
        )
    measure_typing(path)
