"""Where an update gets its steps."""
