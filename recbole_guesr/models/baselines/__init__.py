"""Other papers' models, built on RecBole's."""
