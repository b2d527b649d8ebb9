"""Episodes: counting, rules, ranking and occurrences."""
