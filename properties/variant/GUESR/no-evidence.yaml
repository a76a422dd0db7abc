# Ranks by the network alone.
evidence: false
