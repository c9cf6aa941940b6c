"""From the bytes of messages to columns: decode, open the envelope, take the mapped fields."""
