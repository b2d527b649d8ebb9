"""Schedules committed instructions again, to see what a change would save. docs/whatif.md gives the method."""
