"""The repositories of a batch: local clones of URLs, and the commit of each base."""
