"""`agentrun init`: finds how a repository is set up and tested, and tries that."""
