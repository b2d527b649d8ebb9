"""Ways to show snapshots: dashboard, text, JSON, CSV, HTML and Perfetto."""
