"""Facts about a program that every stage may ask for. Nothing here changes IR."""
