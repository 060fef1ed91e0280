"""Black-box tests of an agentrun executable, by its exit codes, output, files and requests.

It imports nothing of agentrun and nothing but the standard library, so it runs beside a static
binary on a machine that has only python3.
"""
