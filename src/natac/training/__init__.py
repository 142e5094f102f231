"""`train` at work: it joins a simulator and a learner to a run folder."""
