"""Measures runs on one and on two workers of one core each beside the local engine, for docs/performance.md."""

import argparse
import filecmp
import os
import socket
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil
from run import HEADRACE, HERE, Command, make_input, measure, split

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
ASK = """
import sys, distributed
with distributed.Client(sys.argv[1]) as client:
    client.wait_for_workers(int(sys.argv[2]))
    print(sum(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values()))
"""


class Cluster(NamedTuple):
    address: str
    scheduler: psutil.Process
    workers: list[psutil.Process]


class Figures(NamedTuple):
    seconds: float
    megabytes: float
    """The client's."""
    busiest_worker: float
    """Processor seconds, as are the next."""
    scheduler_and_client: float


def rank(source: Path, folder: Path) -> Command:
    return [HEADRACE, "run", HERE / "rank.flow.yaml", "-p", f"source={source}", "-p", f"result={folder}/ranked.csv"]


@contextmanager
def cluster(count: int) -> Iterator[Cluster]:
    """Each worker is bound to a core. The scheduler and the client have none to themselves."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address, dask = f"tcp://127.0.0.1:{port}", [sys.executable, "-m", "dask"]
    worker = ["worker", address, "--nthreads=1", "--no-nanny", "--preload=headrace.runners.cluster.preload"]
    commands = [[*dask, "scheduler", f"--port={port}"]]
    commands += [["taskset", "-c", str(core), *dask, *worker] for core in sorted(os.sched_getaffinity(0))[:count]]
    with ExitStack() as stack:
        processes = []
        for command in commands:
            stack.callback(
                (
                    process := stack.enter_context(subprocess.Popen([*command, *LOOPBACK], stderr=subprocess.DEVNULL))
                ).kill
            )
            processes.append(psutil.Process(process.pid))
        sent(address, count)
        yield Cluster(address, processes[0], processes[1:])


def sent(address: str, count: int) -> int:
    """Bytes sent by all workers. Read in another process, as a child's peak memory counts from its parent's."""
    return int(subprocess.check_output([sys.executable, "-c", ASK, address, str(count)]))


def measure_on(cluster: Cluster | None, command: Command) -> Figures:
    if cluster is None:
        return Figures(*measure(command), 0, 0)

    def processor_seconds() -> list[float]:
        return [sum(os.times()[2:4]), *(sum(each.cpu_times()[:2]) for each in (cluster.scheduler, *cluster.workers))]

    before, measured = processor_seconds(), measure([*command, "--cluster", cluster.address])
    client, scheduler, *workers = (after - earlier for after, earlier in zip(processor_seconds(), before, strict=True))
    return Figures(*measured, max(workers), client + scheduler)


def table(title: str, flow: Callable[[Path, Path], Command], sources: list[Path], scratch: Path, rounds: int) -> None:
    """The sources are a tiny one for the start-up, a quarter of the rows, and all."""
    tiny, quarter, whole = sources
    print(f"\n| {title} | Seconds | Start-up | Busiest worker | Scheduler and client | Client's MB | MB moved |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with cluster(1) as one, cluster(2) as two:
        places = {"The local engine": None, "One worker": one, "Two workers": two}

        def medians(source: Path, rounds: int) -> dict[str, Figures]:
            commands = [flow(source, scratch / f"{title}{count}") for count in range(len(places))]
            results = [list(map(measure_on, places.values(), commands)) for _ in range(rounds)]
            by_place = zip(places, zip(*results, strict=True), strict=True)
            return {name: Figures(*map(statistics.median, zip(*own, strict=True))) for name, own in by_place}

        small, start = medians(quarter, 1), medians(tiny, rounds)
        before = {name: sent(each.address, len(each.workers)) for name, each in places.items() if each}
        measured = medians(whole, rounds)
        moved = {name: sent(each.address, len(each.workers)) - before[name] for name, each in places.items() if each}
    net = {name: Figures(*(a - b for a, b in zip(measured[name], start[name], strict=True))) for name in places}
    for name, own in net.items():
        times = (own.seconds, start[name].seconds, own.busiest_worker, own.scheduler_and_client)
        cells = [f"{each:.2f}" if each else "" for each in times]
        cells += [f"{small[name].megabytes:,.0f}, {measured[name].megabytes:,.0f}"]
        print(f"| {name} | {' | '.join(cells)} | {moved.get(name, 0) / rounds / 10**6:,.0f} |")
    print(f"\nTwo workers are {net['One worker'].seconds / net['Two workers'].seconds:.2f} times as fast as one.")
    names = [path.name for path in (scratch / f"{title}0").iterdir()]
    if any(
        filecmp.cmpfiles(scratch / f"{title}0", scratch / f"{title}{n}", names, shallow=False)[0] != names
        for n in (1, 2)
    ):
        sys.exit("the cluster and the local engine wrote different files")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=["Validate", "Reshape"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ["HEADRACE_HOME"] = str(scratch / "state")
        sources = [make_input(rows, scratch) for rows in (100, options.rows // 4, options.rows)]
        for title, flow in {"Validate": split, "Reshape": rank}.items():
            if options.only in (None, title):
                table(title, flow, sources, scratch, options.rounds)


if __name__ == "__main__":
    main()
