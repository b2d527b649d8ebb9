"""Where the cycles go: the cycle stack, what events cost, and the source lines behind them."""
