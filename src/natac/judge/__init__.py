"""Any policy and some episodes to a verdict. Its models are its own: a judge that shared the
learner's features would share its blind spots."""
