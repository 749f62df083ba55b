"""Pipeline writers and schedules."""
