"""Admission in place: objects that their owners create wait, suspended, until the service places them."""
