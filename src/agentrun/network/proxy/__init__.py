"""The proxy through which a sandbox reaches the hosts that its rules allow."""
