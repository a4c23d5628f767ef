"""Writing a report in the format that a file's suffix names."""

import csv
import io
import json
from dataclasses import fields
from pathlib import Path
from statistics import fmean, median, quantiles, stdev
from typing import Any

from linbench.bench.analysis.ranking import estimate_of, group_of, is_ranked, rank
from linbench.bench.report import markdown
from linbench.bench.report.formatting import one_line
from linbench.bench.report.overlay import Entry, entries_of
from linbench.bench.sessions.record import FILE_NAME, Cell, Session
from linbench.errors import InputError
from linbench.system import replacing

FORMATS = (".html", ".md", ".csv", ".json", ".svg", ".png")


def check_destination(out: Path) -> None:
    if out.suffix.lower() not in FORMATS:
        raise InputError(f"cannot write {out}: the name must end in {', '.join(FORMATS)}")
    if FILE_NAME in (out.name.lower(), out.resolve().name.lower()):
        raise InputError(f"cannot write {out}: {FILE_NAME} is where a session keeps its samples")


def export(sessions: list[Session], out: Path, **selection: str | None) -> None:
    """`selection` says which charts a picture shows; the other formats hold everything."""
    check_destination(out)
    suffix = out.suffix.lower()
    writers = {".md": markdown.report, ".csv": _csv, ".json": _benchmark_json}
    if suffix in writers:
        content = writers[suffix](sessions).encode(errors="replace")
    else:
        from linbench.bench.report.page import html, picture

        content = html(sessions) if suffix == ".html" else picture(sessions, suffix, **selection)
    with replacing(out) as file:
        file.write(content)


def _csv(sessions: list[Session]) -> str:
    names = [item.name for item in fields(Cell) if item.name not in ("trace", "processes")]
    output = io.StringIO()
    # Quoted text stays one cell in a spreadsheet that also splits on semicolons.
    writer = csv.writer(output, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(["session", *names, "rank", "sharing"])
    for session in sessions:
        places = (place for found in rank(session.cells).values() for place in found)
        ranks = {place.cell.key: (place.rank, place.sharing) for place in places}
        for cell in session.cells:
            values = [session.name, *(getattr(cell, name) for name in names)]
            values += ranks.get(cell.key, (None, None))
            writer.writerow(map(_inert, values))
    return output.getvalue()


def _inert(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets the apostrophe that marks text."""
    if isinstance(value, list):
        value = " ".join(value)
    if not isinstance(value, str):
        return value
    value = one_line(value)
    return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value


def _benchmark_json(sessions: list[Session]) -> str:
    first = sessions[0]
    processor = first.machine.devices["cpu"].name
    document = {
        "machine_info": {
            "system": first.machine.system,
            "cpu": {"brand_raw": processor, "count": first.machine.cores},
        },
        "commit_info": {"id": first.commit, "dirty": (first.commit or "").endswith("-dirty")},
        "benchmarks": [_benchmark(e) for e in entries_of(sessions) if is_ranked(e.cell)],
        "datetime": first.created,
        "version": "5.3.0",  # of pytest-benchmark's format
    }
    return json.dumps(document, indent=1, allow_nan=False) + "\n"


def _benchmark(entry: Entry) -> dict[str, Any]:
    cell = entry.cell
    # pytest-benchmark prints these names to a terminal as they are.
    params = {k: one_line(v) if isinstance(v, str) else v for k, v in cell.key._asdict().items()}
    group = one_line(" ".join(filter(None, map(str, group_of(cell)))))
    workers = f"-{cell.workers}w" if cell.workers else ""
    name = entry._replace(origin=entry.origin and entry.session.name).name
    label = one_line(f"{name}-{cell.solver}-{cell.threads}t{workers}")
    param = f"{label}-{params['dataset']}-{cell.rows}x{cell.features}-{cell.dtype}"
    return {
        "group": group,
        "name": f"{cell.mode}[{param}]",
        "fullname": f"linbench::{cell.mode}[{param}]",
        "params": params,
        "param": param,
        "extra_info": {"theta_error": cell.theta_error, "epochs": cell.epochs},
        "options": {"timer": "perf_counter", "warmup": True},
        "stats": _statistics(cell.samples or [estimate_of(cell).seconds]),
    }


def _statistics(samples: list[float]) -> dict[str, Any]:
    several = len(samples) > 1
    mean, spread = fmean(samples), stdev(samples) if several else 0.0
    q1, _, q3 = quantiles(samples, method="inclusive") if several else samples * 3
    inliers = [time for time in samples if q1 - 1.5 * (q3 - q1) <= time <= q3 + 1.5 * (q3 - q1)]
    by_spread = sum(abs(time - mean) > spread for time in samples)
    return {
        "min": min(samples),
        "max": max(samples),
        "mean": mean,
        "stddev": spread,
        "median": median(samples),
        "q1": q1,
        "q3": q3,
        "iqr": q3 - q1,
        "iqr_outliers": len(samples) - len(inliers),
        "stddev_outliers": by_spread,
        "outliers": f"{by_spread};{len(samples) - len(inliers)}",
        "ld15iqr": min(inliers),
        "hd15iqr": max(inliers),
        "ops": 1 / mean,
        "total": sum(samples),
        "rounds": len(samples),
        "iterations": 1,
        "data": samples,
    }
