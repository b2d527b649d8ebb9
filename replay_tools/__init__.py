"""Recordings, replay and conversion."""
