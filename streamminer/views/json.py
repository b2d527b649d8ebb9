"""Snapshots as JSON, and back."""

from pathlib import Path
from typing import Any

import msgspec

from streamminer.errors import StreamMinerError
from streamminer.files import atomic_output
from streamminer.snapshots.episodes import EpisodeRow, Mined, Rule
from streamminer.snapshots.run import Snapshot

VERSION = 1


def dumps(snapshot: Snapshot, **extra: Any) -> str:
    """One line. The first result's fields stand at the top; if there are several, `results` lists them all."""
    own = {name: getattr(snapshot, name) for name in Snapshot.__dataclass_fields__ if name not in ("results", "query")}
    results = [mined_fields(mined) for mined in snapshot.results]
    first = {name: value for name, value in results[0].items() if name not in own} if results else {}
    listing = {"results": results} if len(results) > 1 or any(mined.span != "run" for mined in snapshot.results) else {}
    return msgspec.json.encode({"version": VERSION, **own, **first, **listing, **extra}).decode()


def save(path: Path, snapshot: Snapshot, **extra: Any) -> None:
    with atomic_output(path) as file:
        file.write(dumps(snapshot, **extra).encode() + b"\n")


def dumps_interval(mined: Mined) -> str:
    """One line for one report interval."""
    return msgspec.json.encode({"version": VERSION, "final": False, **mined_fields(mined)}).decode()


def mined_fields(mined: Mined) -> dict[str, Any]:
    return vars(mined) | {
        "episodes": list(map(_episode, mined.episodes)),
        "rules": list(map(_rule, mined.rules)),
        "pattern_rules": list(map(_rule, mined.pattern_rules)),
    }


def load_snapshots(path: str | Path) -> list[Snapshot]:
    """Read what `--json` or `--output` wrote: each finished run in it, or else the last report of an unfinished one."""
    try:
        lines = [line for line in msgspec.json.Decoder(dict).decode_lines(Path(path).read_bytes()) if "events" in line]
        return [_snapshot(line, path) for line in [line for line in lines if line["final"]] or [lines[-1]]]
    except (msgspec.MsgspecError, KeyError, TypeError, ValueError, IndexError) as error:
        raise StreamMinerError(f"{path}: not results saved by streamminer ({error})") from error


def _snapshot(saved: dict[str, Any], path: str | Path) -> Snapshot:
    if saved["version"] != VERSION:
        raise StreamMinerError(f"{path}: results of version {saved['version']}; this release reads {VERSION}")
    results = saved.get("results") or [saved]
    for mined in results:
        for row in mined["episodes"]:
            if "count_bounds" in row:
                (row["count"], row["upper"]), row["frequency"] = row["count_bounds"], row["frequency_bounds"][0]
        for rule in mined["rules"] + mined["pattern_rules"]:
            rule["before"], rule["episode"] = rule["if"], rule["then"]
    return msgspec.convert(saved | {"results": results}, Snapshot)


def _episode(row: EpisodeRow) -> dict[str, Any]:
    fields = {
        "episode": row.episode,
        "count": row.count,
        "frequency": row.frequency,
        "lift": row.lift,
        "surprise": row.surprise,
    }
    if row.upper is not None:
        highest = row.frequency * row.upper / row.count if row.count else None
        fields |= {
            "count": None,
            "frequency": None,
            "count_bounds": (row.count, row.upper),
            "frequency_bounds": (row.frequency, highest),
        }
    if row.trend:
        fields |= {"trend": row.trend, "change": row.change}
    if row.detail:
        fields["detail"] = row.detail
    return fields


def _rule(rule: Rule) -> dict[str, Any]:
    fields = {"if": rule.before, "then": rule.episode, "confidence": rule.confidence, "count": rule.count}
    return fields | ({"bounds": rule.bounds} if rule.bounds else {"lift": rule.lift})
