"""Mem0: the hosted API that `MemoryClient` speaks, and the self-hosted REST server."""
