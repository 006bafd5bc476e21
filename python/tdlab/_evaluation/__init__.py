"""Features, fixed points and metrics."""
