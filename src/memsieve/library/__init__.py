"""memsieve inside another program: the actions as methods, and the wrapper for Mem0."""
