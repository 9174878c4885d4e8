"""Numbers, symbols and abbreviations, in the words that a person would say.

A rule fires only on clear evidence. What is doubtful is read plainly, as numbers and letters.
"""

from corestage.text.reading.rules.romans import roman_value
from corestage.text.reading.scan import Reading, read, readings
from corestage.text.reading.ssml import say_as

__all__ = ["Reading", "read", "readings", "roman_value", "say_as"]
