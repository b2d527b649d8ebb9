"""Moved to `streamminer.events.operands`."""

from streamminer.events.operands import *  # noqa: F403
