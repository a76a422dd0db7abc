# The network alone.
evidence: false
