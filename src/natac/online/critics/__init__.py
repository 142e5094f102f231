"""The critics that only learning from a simulator uses."""
