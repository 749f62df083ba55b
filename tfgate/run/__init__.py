"""Doing the work: the loop, processes and each kind of stage."""
