"""Sessions as one offline page, and as files for other programs."""

from pathlib import Path


def write_report(folders: list[Path], out: Path) -> None:
    """Write the sessions' report to `out`, in the format that its suffix names."""
    from linbench.bench.report.exports import export
    from linbench.bench.report.overlay import read_sessions

    export(read_sessions(folders), out)
