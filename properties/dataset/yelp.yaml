# The GUESR paper's cut: ratings of 3 and up, then users and items with at least 15 of them.
val_interval: {rating: "[3,inf)"}
user_inter_num_interval: "[15,inf)"
item_inter_num_interval: "[15,inf)"
# The header of files hosted before late 2022.
column_aliases: {business_id: item_id, stars: rating, date: timestamp}
attribute_field: categories
attribute_separator: ","
