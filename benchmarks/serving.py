"""`/api/prob` under load on loopback, against an empty FastAPI route. It needs `wrk`."""

import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

from harness import LMSTORE, Bench, command, row, table
from web import EMPTY_SERVER, serving

ROUTE = "/api/prob?word=word&history=like+to+write+this"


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
