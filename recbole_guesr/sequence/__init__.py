"""Packing, the encoder, interests and prediction losses. No RecBole here."""
