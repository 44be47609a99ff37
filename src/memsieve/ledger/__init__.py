"""Reading the ledger back: checks, questions, exports, and the move from SQLite to Redis."""
