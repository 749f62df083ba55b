"""Empty stages through the Python API, beside a bare loop."""

import time
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from graphlib import TopologicalSorter
from pathlib import Path

from bench import platforms
from bench.measure import Timing, compare, header, medians
from tfgate import run_stages


def bare(needs: platforms.Needs) -> Timing:
    began = time.perf_counter()
    order = TopologicalSorter(needs)
    order.prepare()
    ready, running = [], {}
    with ThreadPoolExecutor(8) as pool:
        while order.is_active():
            ready += order.get_ready()
            while ready and len(running) < 8:
                running[pool.submit(dict)] = ready.pop()
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                order.done(running.pop(future))
    return Timing(time.perf_counter() - began)


def through_api(needs: platforms.Needs) -> Timing:
    began = time.perf_counter()
    if not run_stages(needs, dict.fromkeys(needs, lambda: None)).ok:
        raise RuntimeError("An empty stage failed.")
    return Timing(time.perf_counter() - began)


def empty_stages(scratch: Path, rounds: int) -> None:
    header("The Python API")
    shapes = {
        "1,000 stages in layers": platforms.layers(10, 100),
        "10,000 stages in layers": platforms.layers(100, 100),
        "100,000 stages in layers": platforms.layers(100, 1000),
        "10,000 stages in a chain": platforms.layers(10_000, 1),
        "10,000 stages in a fan": platforms.fan(10_000),
    }
    for name, needs in shapes.items():
        ours, peer = medians(rounds, lambda n=needs: through_api(n), lambda n=needs: bare(n))
        compare(name, ours, "graphlib and a thread pool", peer, 3)
