# The evidence ranker, for any model that ranks. It also chooses a class, in models/registry.py.
evidence: true
