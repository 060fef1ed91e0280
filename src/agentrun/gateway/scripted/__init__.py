"""The scripted model: answers any CLI from a script, in any protocol, with no account."""
