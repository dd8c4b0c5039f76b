"""Facts about IR that passes and the interpreter share."""
