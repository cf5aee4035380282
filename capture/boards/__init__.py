"""ChipWhisperer boards as targets: their firmware, protocol, scope and capture."""
