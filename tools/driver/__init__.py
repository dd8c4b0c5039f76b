"""From source text through passes to output text, with plugins."""
