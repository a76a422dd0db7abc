# The printed predictor (Eq. 1), with centred ratings. It applies to all four KNN models.
similarity: euclidean
neighbourhood: fixed
amplification: 1
damping: 0
baseline: user_mean
rank_similarity: euclidean
rank_neighbourhood: fixed
rank_neighbours: 40
max_raters: ~
