"""Building firmware, drawing and sharing inputs, and running them on a target."""
