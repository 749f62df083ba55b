"""One executor for each kind of stage. `executors.py` has their protocol."""
