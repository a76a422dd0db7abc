# Trains SASRec, GRU4Rec or a subclass packed. It chooses a class, in models/baselines/one_pass.py.
