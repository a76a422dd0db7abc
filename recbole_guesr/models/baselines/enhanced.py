"""The enhanced models of the GUESR paper's Table 4."""

from recbole.model.sequential_recommender import Caser, GRU4Rec, SASRec

from recbole_guesr.models.enhance import enhance

EGRU4Rec = enhance(GRU4Rec)
ECaser = enhance(Caser)
ESASRec = enhance(SASRec)
