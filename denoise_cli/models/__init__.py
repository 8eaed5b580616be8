"""The networks, their weights files, and the places those come from."""
