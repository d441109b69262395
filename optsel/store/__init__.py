"""The only code that knows the stored format, and how to open and share a storage."""
