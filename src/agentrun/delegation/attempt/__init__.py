"""One agent's attempt at a task: its runs, prompts and verdict."""
