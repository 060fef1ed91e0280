"""Judges an agentrun executable from outside: by exit codes, output, files and its own servers.

It imports nothing of agentrun and nothing but the standard library, so it runs beside a static
binary on a machine that has only python3.
"""
