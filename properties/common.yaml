# Keys that the plugin adds for every model. settings/general.py says what they mean.
variant: ~
column_aliases: ~
attribute_field: auto
attribute_separator: ~
