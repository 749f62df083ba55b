"""Schedules: their intervals, and the tick that runs them."""
