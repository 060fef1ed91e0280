"""Terminal output of the batch and ledger commands."""
