"""One file per algorithm, named after it. Each has two pure functions:

    init(task, weights, rng) -> state
    update(task, state, batch, key, progress) -> state, metrics

`state.actor` is the policy's flat weights, and `progress` runs from 0 to 1 over the run.
"""
