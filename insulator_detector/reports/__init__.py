"""From stored inspections to a work list: the page, its exports and its verdicts."""
