"""What the rows say about a query and an item, and the small ranker that weighs it beside a model's score."""
