"""A released name, which stays importable from here."""

from tilewright.tools.driver.pass_help import options_of

__all__ = ["options_of"]
