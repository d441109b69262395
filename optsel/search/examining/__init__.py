"""Asking, after the choice, what each chosen column does."""
