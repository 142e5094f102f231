"""Policies on the columns of a table."""
