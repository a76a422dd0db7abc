# GUESR-W of the paper's ablation: an unweighted graph of adjacent items.
graph_weighted: false
graph_window: 1
