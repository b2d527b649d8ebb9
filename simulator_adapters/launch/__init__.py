"""Starts a simulator for `watch`, and keeps it apart from the miner's fate."""
