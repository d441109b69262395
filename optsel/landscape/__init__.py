"""What any study's trials say: the choice, its alternatives and each column's role."""
