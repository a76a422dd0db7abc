"""The global item graph, its views, buckets and contrastive loss. No RecBole here."""
