# No filters: the GUESR paper does not use this data set, and the GA paper uses all of it.
attribute_field: class
