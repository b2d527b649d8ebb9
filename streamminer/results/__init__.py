"""Immutable results: plain values that the analyses make and the views read."""
