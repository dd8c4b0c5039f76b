"""What the nki, penguin and bir dialects have in common."""
