"""A report against mining the same recording. The target is at most twice the time, on 100M events."""

import subprocess

from replay_tools.recording import Recording
from tests.benchmarks.harness import STREAMMINER, Row, scratch, timed_command


def recording(workload, repeat):
    path = scratch() / f"report-{workload}-{repeat}.smr"
    if not path.exists():
        command = [STREAMMINER, "simulate", workload, "--repeat", str(repeat), "--output", path]
        subprocess.run(command, check=True, capture_output=True)
    return path, Recording(path).events


def rows():
    page = scratch() / "report.html"
    for workload, repeat in (("mixed", 5), ("mixed", 52), ("hash", 24)):
        path, events = recording(workload, repeat)
        mining = timed_command([STREAMMINER, "mine", path], events)
        report = timed_command([STREAMMINER, "report", path, "--output", page], events)
        megabytes = page.stat().st_size / 1e6
        assert megabytes < 10 and f"{events:,} events" in page.read_text(encoding="utf-8")
        described = f"{workload}, {events / 1e6:.0f}M events, a page of {megabytes:.1f} MB"
        yield Row("report with phases", "command", described, report, "mine", mining, 0.5 if events >= 1e8 else None)
