"""FastAPI routes, wire schemas and the console."""
