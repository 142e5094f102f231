"""Where a worker runs: in this process, in a child, or on Ray."""
