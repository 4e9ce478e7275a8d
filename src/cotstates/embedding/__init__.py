"""From token states to step vectors."""
