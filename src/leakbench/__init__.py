"""Side-channel evaluation of masked cryptography on Cortex-M4."""
