"""Unpatched gem5: the plug-in and what starts it, and the readers of its debug log and statistics."""
