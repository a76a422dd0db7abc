# Items that share an attribute value also share its embedding.
attribute_weight: 0.6
