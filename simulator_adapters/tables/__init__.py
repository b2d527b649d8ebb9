"""Tables of any events."""
