"""The functions that `natac` exports, one file per command."""
