"""The scripted model: it plays a script to any CLI, in any protocol, with no account."""
