"""Reads back what `--json` and `--output FILE.json` wrote."""

import re
from pathlib import Path
from typing import Any

import msgspec

from streamminer.errors import StreamMinerError
from streamminer.results.comparison import Comparison
from streamminer.results.result import VERSION
from streamminer.results.run import Snapshot
from streamminer.results.study import Study


def is_saved(path: Path) -> bool:
    """Whether a file holds the results of mining or of a comparison, rather than a trace."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(1 << 16)
    if re.match(rb'\s*\{\s*"version"', start) and b'"final"' in start:
        return True
    if re.match(rb'\s*\{\s*("format":\s*"streamminer |"version":\s*\d+,\s*"(before_ipc|blocks)":)', start):
        raise StreamMinerError(f"{path}: give a trace, or the JSON of mine, watch or compare")
    return bool(re.match(rb'\s*\{\s*("version":\s*\d+,\s*)?("pairs":\s*\[|"baseline":)', start))


def load_results(path: str | Path) -> list[Snapshot | Comparison | Study]:
    """Each comparison and finished run in a file, or else the last report of an unfinished run."""
    try:
        lines = msgspec.json.Decoder(dict).decode_lines(Path(path).read_bytes())
        whole = [line for line in lines if line.keys() & {"events", "pairs", "baseline"}]
        return [_result(line, path) for line in [line for line in whole if line.get("final", True)] or [whole[-1]]]
    except (msgspec.MsgspecError, KeyError, TypeError, ValueError, IndexError, RecursionError) as error:
        raise StreamMinerError(f"{path}: not results saved by streamminer ({error})") from error


def _result(saved: dict[str, Any], path: str | Path) -> Snapshot | Comparison | Study:
    if saved["version"] != VERSION:
        raise StreamMinerError(f"{path}: results of version {saved['version']}; this release reads {VERSION}")
    if "baseline" in saved:
        return msgspec.convert(saved, Study)
    results = saved.get("results") or [saved]
    for mined in results:
        if mined is saved:  # these are the run's
            results = [mined := saved | {"instructions": None, "ipc": None}]
        for rule in mined["rules"] + mined.get("pattern_rules", []):
            rule["before"], rule["episode"] = rule["if"], rule["then"]
        for row in mined.get("episodes", ()):
            if "count_bounds" in row:
                (row["count"], row["upper"]), row["frequency"] = row["count_bounds"], row["frequency_bounds"][0]
    if "pairs" in saved:
        return msgspec.convert(saved, Comparison)
    return msgspec.convert(saved | {"results": results, "query": None, "intervals": ()}, Snapshot)
