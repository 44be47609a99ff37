"""Where the ledger, the prompts and the records are kept: Redis or SQLite, behind one interface."""
