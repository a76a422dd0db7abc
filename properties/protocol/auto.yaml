# The default for a user's own table: `future` where it can be measured, and else `loo`.
