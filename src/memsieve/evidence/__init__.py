"""Following a memory's pointers to its evidence, within the resolvers that the config declares."""
