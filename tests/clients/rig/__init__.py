"""What the clients of both languages are tested against, all on loopback."""
