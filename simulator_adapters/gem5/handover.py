"""What `watch` and the code inside gem5 tell each other: variables of the environment, and files in one folder."""

from __future__ import annotations

from typing import NamedTuple

FOLDER_VARIABLE = "STREAMMINER_GEM5_FOLDER"
ERRORS = "gem5-errors"
"""Any gem5 makes this file as it starts. It names the file that its error output is redirected to."""
CLAIM = "gem5-claim"
"""The gem5 that is mined holds a lock on this file."""
MESSAGES = "gem5-messages"
LOG = "gem5-log"
"""A `Log` as JSON, if the plug-in is not used."""

LOG_FLAGS = "Exec,ExecFlags,CommitRate,Branch,Cache,ProtocolTrace,PseudoInst"
MULTISIM = "multisim runs several simulations, and a watch follows one: watch `gem5.opt SCRIPT ID` for each"


class Log(NamedTuple):
    """The gem5 with this process number writes its log to `path`, a FIFO or a file, and the rest to `folder`."""

    process: int
    path: str
    folder: str
    name: str
    machine: str
    programs: list[str]
    notes: list[str]


def variable(option: str) -> str:
    return f"STREAMMINER_{option.upper()}"
