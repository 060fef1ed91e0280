"""The folders of an attempt: preparing them, finding the change, running checks."""
