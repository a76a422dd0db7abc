"""A user's table, as interactions and a catalogue. No RecBole here."""
