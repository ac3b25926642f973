"""A worker behind an OpenAI-shaped server: vLLM's or llama.cpp's."""

from idpr.workers.remote.worker import RemoteWorker

__all__ = ["RemoteWorker"]
