"""The scheduler, the loop that runs it, and the ways to ask it questions."""
