# Uses no titles, categories or clock, as in most published results.
# A model other than GUESR needs `evidence` too.
ids_only: true
attribute_field: ~
