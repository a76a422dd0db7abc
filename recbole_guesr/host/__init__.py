"""Every patch to RecBole. docs/how-it-works/recbole.md lists them."""
