"""`fit` and `score` at work: they join a log, a learner and the judge."""
