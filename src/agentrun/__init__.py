"""Run any coding-agent CLI unattended."""
