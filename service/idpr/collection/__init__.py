"""Durable jobs that fill a pool."""
