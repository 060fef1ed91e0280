"""The Linux back end, built on bubblewrap and namespaces."""
