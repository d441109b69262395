"""What a stored study says: alternatives, stability and an honest score."""
