"""memsieve's own records of memories: how they are kept, and what writes and operators do to them."""
