"""What the bounds and the exact errors share."""
