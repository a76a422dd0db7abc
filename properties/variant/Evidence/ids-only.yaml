# Uses no titles, categories or clock, as in most published results.
ids_only: true
attribute_field: ~
