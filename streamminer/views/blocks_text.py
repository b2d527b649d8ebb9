"""Program blocks as plain lines and as JSON."""

import msgspec

from streamminer.snapshots.blocks import Blocks, spell_events
from streamminer.snapshots.episodes import Measure, Rule
from streamminer.views import wording
from streamminer.views.json import VERSION
from streamminer.views.safe import printable
from streamminer.views.text import columns

_LISTED_BLOCKS = 8


def blocks_lines(blocks: Blocks) -> list[str]:
    lines = [f"{wording.plural(blocks.found, 'program block')} in {wording.plural(blocks.runs, 'run')}"]
    rows = [
        [str(block.number), f"{block.runs:,}", wording.decimal(block.ipc), printable(spell_events(block.events))]
        for block in blocks.blocks
    ]
    lines += columns(["block", "runs", "IPC", "events"], rows, 3)
    measure = Measure(kind=blocks.kind)
    rows = [
        [
            wording.percent(rule.confidence),
            ", ".join([*map(str, rule.blocks[:_LISTED_BLOCKS]), *["…"] * (len(rule.blocks) > _LISTED_BLOCKS)]),
            wording.rule(Rule(rule.before, rule.episode, rule.confidence, 0), measure, {}),
        ]
        for rule in blocks.rules
    ]
    lines += ["", *columns(["confidence", "block", "rule"], rows, 2)] if rows else []
    return lines + [f"note: {printable(note)}" for note in blocks.notes]


def blocks_json(blocks: Blocks) -> str:
    """One line. Rules have the `if` and `then` that they have everywhere."""
    rules = [
        {"if": rule.before, "then": rule.episode, "blocks": rule.blocks, "confidence": rule.confidence}
        for rule in blocks.rules
    ]
    return msgspec.json.encode({"version": VERSION, **vars(blocks), "rules": rules}).decode()
