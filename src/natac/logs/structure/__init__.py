"""What a log shows with no flag: cut episodes, copies, drift, ids, and past actions that still pay.

Each step tests for one thing, and gives the log amended for it, or None.
"""
