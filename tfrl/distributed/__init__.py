"""Actors and learner apart: a replay server, any number of collectors, and one learner."""
