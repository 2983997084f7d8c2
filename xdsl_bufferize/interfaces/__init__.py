"""What an op declares to the bufferizer."""
