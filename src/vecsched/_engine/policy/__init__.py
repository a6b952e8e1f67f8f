"""What a queue does when its first action cannot start: reservations, preemption and backfill."""
