"""`.agentrun.toml`: the settings that live in a repository.

file    reads it from a commit
trust   which files may set more than the safe options
terms   merges it with a request and the user's settings
init/   writes one for a repository, and tries it
"""
