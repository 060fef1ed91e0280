"""Uses and refreshes a CLI's own login. Imported only when a login may exist."""
