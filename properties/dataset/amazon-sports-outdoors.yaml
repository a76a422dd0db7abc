# The GUESR paper's cut: users and items with at least 5 rows.
user_inter_num_interval: "[5,inf)"
item_inter_num_interval: "[5,inf)"
attribute_field: categories
attribute_separator: ","
