"""Fit a controller, replay a pool, write the report; importing this costs nothing."""
