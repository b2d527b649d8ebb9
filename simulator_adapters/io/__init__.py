"""What every reader builds on: an open trace, its decompressed bytes, and a buffer for the events found."""
