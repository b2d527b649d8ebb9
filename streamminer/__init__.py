"""Live episode mining and phase prediction for architecture simulators."""
