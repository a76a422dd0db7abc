# Trains SASRec, GRU4Rec or a subclass on packed batches. It sets nothing, but chooses another class.
