"""The Worker protocol and its two forms: remote and embedded."""

from idpr.workers.protocol import Delta, Json, Message, Priority, Request, Worker

__all__ = ["Delta", "Json", "Message", "Priority", "Request", "Worker"]
