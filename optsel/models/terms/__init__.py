"""A column may be many terms: a date its calendar, text its words, and an id the effect of its level."""
