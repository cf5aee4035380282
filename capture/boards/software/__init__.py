"""A ChipWhisperer and its target in software, behind the USB library."""
