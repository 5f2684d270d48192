"""Find personal data in text: addresses, numbers and the names of the people who speak."""

from .addresses import split_addresses
from .names import replace_names
from .numbers import replace_numbers

__all__ = ["replace_names", "replace_numbers", "split_addresses"]
