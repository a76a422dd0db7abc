# Two cuts in time, the same for everyone. Each user's next visit after a cut is to be predicted.
valid_from: ~   # a date; by default the time of 80% of the rows
test_from: ~    # by default that of 90%
fold: 0         # how many tenths of the rows earlier both periods lie
