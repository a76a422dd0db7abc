"""Every patch to RecBole. docs/recbole.md lists them."""
