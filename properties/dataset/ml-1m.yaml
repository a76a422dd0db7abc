# The GUESR paper's cut: ratings of 3 and up.
val_interval: {rating: "[3,inf)"}
