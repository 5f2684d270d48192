"""Find personal data in text: addresses, numbers and the names of the people who speak."""

from .addresses import split_addresses
from .names import Names, names_of
from .numbers import replace_numbers

__all__ = ["Names", "names_of", "replace_numbers", "split_addresses"]
