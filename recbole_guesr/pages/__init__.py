"""What our HTML pages share. Each is one file, with no scripts and nothing to fetch."""
