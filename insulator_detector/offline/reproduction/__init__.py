"""Training the papers' tables again, and setting the results beside theirs."""
