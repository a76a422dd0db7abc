# Two cuts in time, the same for everyone. Each user's next visit after a cut is to be predicted.
valid_from: ~
test_from: ~
fold: 0
