"""The only way out of the sandbox: host rules, the proxy, and dialling out."""
