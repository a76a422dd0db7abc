"""The enhanced models of the GUESR paper's Table 4."""

from recbole.model.sequential_recommender import Caser

from recbole_guesr.models.enhancement import enhance
from recbole_guesr.models.one_pass import GRU4Rec, SASRec

EGRU4Rec = enhance(GRU4Rec)
ECaser = enhance(Caser)
ESASRec = enhance(SASRec)
