"""t-tests, thresholds and findings. Knows no target."""
