# Items that share a category also share its embedding, on dense data too.
attribute_weight: 0.6
