"""Whether an action may start now, given the reservations, and on which cluster."""
