"""`memsieve demo`, and the real local Mem0 that it and the tests run against."""
