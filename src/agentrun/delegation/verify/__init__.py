"""`agentrun verify`: the verdict and proof of a change that exists already. No agent runs."""
