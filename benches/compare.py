#!/usr/bin/env python3
"""Measures gpuspec beside PyTorch and CuPy on an NVIDIA GPU, and prints the table of docs/performance.md.

The rows `scaling` and `fleet` need no GPU and no peer.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
GIB = 1 << 30
Row = tuple[str, str, str, str]


@dataclass
class Process:
    seconds: float
    output: str
    cpu_seconds: float
    peak_bytes: int
    """Of the largest process among it and those that it waited for."""


def timed(*command: str | Path) -> Process:
    """A command that fails ends the comparison: its time would mean nothing."""
    with tempfile.TemporaryFile("w+") as output:
        began = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=output).pid, 0)
        seconds = time.perf_counter() - began
        output.seek(0)
        text = output.read()
    if status != 0:
        sys.exit(f"{text}\nfailed: {' '.join(map(str, command))}")
    return Process(seconds, text, usage.ru_utime + usage.ru_stime, usage.ru_maxrss << 10)


class Comparison:
    def __init__(self, gpuspec: str, runs: int, peer_runs: int, scratch: Path) -> None:
        self.gpuspec, self.runs, self.peer_runs, self.scratch = gpuspec, runs, peer_runs, scratch
        self.large_figures: dict[str, float] = {}
        os.environ["GPUSPEC_CACHE_DIR"] = str(scratch / "cache")

    def run(self, spec: Path, *options: str, device: str = "cuda") -> tuple[Process, dict[str, Any]]:
        """Gives the results by trial name, less the file's."""
        report = self.scratch / "report.json"
        process = timed(self.gpuspec, "run", spec, "--device", device, "--quiet", "--json", report, *options)
        results = json.loads(report.read_text())["results"]
        if any(result["status"] != "passed" for result in results):
            sys.exit(f"{process.output}\nnot every check of {spec} ran")
        return process, {result["name"].split("::")[-1]: result for result in results}

    def ours(self, spec: Path, before: Callable[[], None] = lambda: None, *options: str) -> float:
        def once() -> float:
            before()
            return self.run(spec, *options)[0].seconds

        return statistics.median(once() for _ in range(self.runs))

    def theirs(self, script: str, before: Callable[[], None] = lambda: None) -> float:
        pytest = ["-m", "pytest", "-q", "-p", "no:cacheprovider"] if script != "model.py" else []

        def once() -> float:
            before()
            return timed(sys.executable, *pytest, HERE / "peers" / script).seconds

        return statistics.median(once() for _ in range(self.peer_runs))

    def large(self) -> dict[str, float]:
        if not self.large_figures:
            self.large_figures = json.loads(timed(sys.executable, HERE / "peers/large.py").output)
        return self.large_figures

    def empty_caches(self) -> None:
        for variable in ("GPUSPEC_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH"):
            os.environ[variable] = tempfile.mkdtemp(dir=self.scratch)

    def model(self) -> Iterator[Row]:
        spec = HERE.parent / "specs/layers/model.kdl"
        # Neither side pays for a machine's first reading of its libraries.
        timed(sys.executable, HERE / "peers/model.py")
        self.run(spec)
        yield race("five layers; only gpuspec verifies values", self.theirs("model.py"), self.ours(spec))

    def small(self) -> Iterator[Row]:
        yield race("1,000 small checks", self.theirs("small.py"), self.ours(HERE / "specs/small.kdl"))

    def sources(self) -> Iterator[Row]:
        spec = HERE / "specs/sources.kdl"
        theirs = [self.theirs("sources.py", self.empty_caches), self.theirs("sources.py")]
        ours = [self.ours(spec, self.empty_caches), self.ours(spec)]
        yield race("200 source kernels, caches empty", theirs[0], ours[0])
        yield race("200 source kernels, caches warm", theirs[1], ours[1])

    def formulas(self) -> Iterator[Row]:
        spec, listed = self.scratch / "formulas.kdl", self.scratch / "formulas.txt"
        inputs = "".join(f'buffer {name} f32 1000 fill="randint(-7, 8)"; ' for name in "xy")
        check = 'check "{}" {{ {}buffer z f32 1000; compute z "{formula}"; expect z "{formula}"; }}\n'
        formulas = random_formulas(200)
        spec.write_text("".join(check.format(number, inputs, formula=it) for number, it in enumerate(formulas)))
        listed.write_text("\n".join(formulas))
        os.environ["FORMULAS"] = str(listed)
        theirs = self.theirs("formulas.py")
        for runtime in ["auto", "driver"]:
            option = "" if runtime == "auto" else f", with `--runtime {runtime}`"
            for caches, before in [("empty", self.empty_caches), ("warm", lambda: None)]:
                ours = self.ours(spec, before, "--runtime", runtime)
                yield race(f"200 different formulas, caches {caches}{option}", theirs, ours)

    def suite(self) -> Iterator[Row]:
        def seconds(before: Callable[[], None]) -> float:
            before()
            return timed(self.gpuspec, "run", "--tag", "smoke", "--tag", "full", "--device", "cuda", "--quiet").seconds

        for caches, before in [("empty", self.empty_caches), ("warm", lambda: None)]:
            median = statistics.median(seconds(before) for _ in range(self.runs))
            yield f"the smoke and full trials, caches {caches}", "", f"{median:.2f} s", ""

    def sampled(self) -> Iterator[Row]:
        process, _ = self.run(HERE / "specs/sampled.kdl")
        figure = f"{process.seconds:.1f} s, in {process.peak_bytes / GIB:.2f} GiB of host memory"
        yield "4,000 products of 8192³, and a sample of the last", "", figure, ""

    def judgement(self, check: str, extra_rounds: int) -> tuple[float, Process]:
        process, results = self.run(HERE / "specs/judge.kdl", "--filter", check)
        return (results[f"{check}[more]"]["seconds"] - results[f"{check}[once]"]["seconds"]) / extra_rounds, process

    def judge(self) -> Iterator[Row]:
        peer = self.large()
        seconds, process = self.judgement("on the host", 4)
        rate = 16 * GIB / seconds
        yield (
            "judge 16 GiB of integers on the host",
            f"pinned read: {peer['link'] / 1e9:.1f} GB/s",
            f"{rate / 1e9:.1f} GB/s, in {process.peak_bytes / GIB:.2f} GiB of host memory",
            f"{rate / peer['link']:.0%}",
        )
        seconds, _ = self.judgement("on the device", 400)
        yield (
            "judge 4 GiB on the device",
            f"`assert_close`: {peer['assert_close'] * 1e3:.1f} ms, {peer['assert_close_memory'] / GIB:.0f} GiB more",
            f"{seconds * 1e3:.2f} ms",
            f"{peer['assert_close'] / seconds:.1f}×",
        )

    def sine(self) -> Iterator[Row]:
        yield "`sin` of all 2^32 inputs, against f64", "", f"{self.run(HERE / 'specs/sine.kdl')[0].seconds:.1f} s", ""

    def rates(self) -> Iterator[Row]:
        peer, (_, results) = self.large(), self.run(HERE / "specs/rates.kdl", "--bench")
        add = results["add"]["benches"][0]["bytes_per_second"]
        product = results["blas_matmul"]["benches"][0]["flops_per_second"]
        for work, name, theirs, ours, unit in [
            ("`add` on 4 GiB buffers", "copy", peer["copy"], add, "TB/s"),
            ("`blas_matmul` in bf16, 8192³", "PyTorch", peer["matmul"], product, "TFLOP/s"),
        ]:
            yield work, f"{name}: {theirs / 1e12:.3g} {unit}", f"{ours / 1e12:.3g} {unit}", f"{ours / theirs:.0%}"

    def scaling(self) -> Iterator[Row]:
        def seconds(checks: int, elements: int) -> float:
            steps = f'buffer x u32 {elements}; compute x "u32(i) * 3"; expect x "u32(i * 3)";'
            spec = self.scratch / "scaling.kdl"
            spec.write_text("".join(f'check "{number}" {{ {steps} }}\n' for number in range(checks)))
            return statistics.median(self.run(spec, device="cpu")[0].seconds for _ in range(self.runs))

        for work, small, large in [
            ("1,000 to 10,000 checks in one file, on `cpu`", (1000, 100), (10_000, 100)),
            ("100 MB to 1 GB in one check, on `cpu`", (1, 25_000_000), (1, 250_000_000)),
        ]:
            before, after = seconds(*small), seconds(*large)
            yield work, "", f"{before:.2f} s to {after:.2f} s", f"{after / before:.1f}× the time"
        for work, rounds in [("rewrites", 40), ("sums", 100), ("parts", 2000)]:
            few, many = (
                self.run(HERE / "specs/rounds.kdl", "--filter", work, "--set", f"rounds={it}", device="cpu")[0]
                for it in (rounds, 10 * rounds)
            )
            figure = f"{few.cpu_seconds:.2f} s to {many.cpu_seconds:.2f} s of CPU, in {many.peak_bytes >> 20} MiB"
            ratio = f"{many.cpu_seconds / few.cpu_seconds:.1f}× the CPU"
            yield f"{rounds:,} to {10 * rounds:,} {work}, on `cpu`", "", figure, ratio

    def fleet(self) -> Iterator[Row]:
        def night(day: int, machines: int) -> list[Path]:
            files = [self.scratch / f"{day}-{machine}.json" for machine in range(machines)]
            for machine, file in enumerate(files):
                file.write_text(json.dumps(machine_report(f"node{machine}", day)))
            return files

        def seconds(machines: int) -> float:
            first, second, baseline = night(1, machines), night(2, machines), self.scratch / "baseline.json"
            merged = timed(self.gpuspec, "report", *first, "--json", baseline)
            return merged.seconds + timed(self.gpuspec, "report", *second, "--baseline", baseline).seconds

        before, after = seconds(100), seconds(1000)
        work = "merge 100 to 1,000 machines of 8 devices and 25 trials, and judge another night against them"
        yield work, "", f"{before:.2f} s to {after:.2f} s", f"{after / before:.1f}× the time"


def machine_report(host: str, day: int) -> dict[str, Any]:
    ids = [f"cuda:{index}" for index in range(8)]
    model = {"name": "GPU", "backend": "cuda", "arch": "sm_90", "hardware": True, "host": host}
    results = [{"name": f"a::{trial}", "device": it, "status": "passed"} for it in ids for trial in range(25)]
    run = {"format": 1, "complete": True, "started": f"2026-01-0{day}T02:00:00Z"}
    return run | {"devices": [model | {"id": it} for it in ids], "results": results}


def random_formulas(count: int) -> list[str]:
    """They are exact in f32 on small whole numbers, and read the same in Python."""
    forms = ["({} + {})", "({} - {})", "({} * {})", "min({}, {})", "max({}, {})", "abs({})", "floor({})", "ceil({})"]
    choose = random.Random(0).choice

    def formula(depth: int) -> str:
        return choose(forms).format(formula(depth - 1), formula(depth - 1)) if depth else choose("xy")

    formulas: dict[str, None] = {}
    while len(formulas) < count:
        formulas[formula(3)] = None
    return list(formulas)


def race(work: str, theirs: float, ours: float) -> Row:
    return work, f"{theirs:.2f} s", f"{ours:.2f} s", f"{theirs / ours:.1f}×"


def main() -> None:
    on_gpu = ["model", "small", "sources", "formulas", "suite", "judge", "sine", "sampled", "rates"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=[*on_gpu, "scaling", "fleet"], default=on_gpu)
    parser.add_argument("--gpuspec", default="gpuspec", help="the program to measure")
    parser.add_argument("--runs", type=int, default=5, help="runs of gpuspec for each median")
    parser.add_argument("--peer-runs", type=int, default=1, help="runs of a peer for each median")
    options = parser.parse_args()
    print("| work | peer | gpuspec | ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        comparison = Comparison(options.gpuspec, options.runs, options.peer_runs, Path(scratch))
        for name in options.rows:
            for row in getattr(comparison, name)():
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
