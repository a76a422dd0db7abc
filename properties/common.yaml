# Keys that the plugin adds for every model.
variant: ~
column_aliases: ~        # other header names, as {name in the file: name in the settings}
attribute_field: auto    # the .item column that groups items; None ignores the file
attribute_separator: ~   # between that column's values; seq_separator if unset
