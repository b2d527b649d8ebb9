"""Batches in, snapshots out. Live and file runs share it."""
