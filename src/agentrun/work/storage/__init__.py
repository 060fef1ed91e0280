"""The ledger's SQLite database and its dispatch folders."""
