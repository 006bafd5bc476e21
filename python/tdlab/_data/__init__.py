"""Tables and logs."""
