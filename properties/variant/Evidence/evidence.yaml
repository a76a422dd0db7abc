# Adds the evidence ranker to any model that ranks.
evidence: true
