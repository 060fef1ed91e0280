"""Records runs and delegations in the Work ledger, as its two built-in providers."""
