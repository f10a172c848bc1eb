# Which period suits momentum on hourly bitcoin, and would choosing it have paid afterwards?
#   tapewalk sweep examples/sweep.yaml --out sweep
#   tapewalk walk-forward examples/sweep.yaml --out walk
# With candles of your own, add --data FILE.
version: 1
data: {exchange: coinbaseexchange, symbol: BTC/USD, interval: 1h, from: 2022-01-01, to: 2025-01-01}
broker: {cash: 100000, fee: 0.0005}
strategies:
  hold: {use: buy_and_hold}
  momentum: {use: momentum}
sweep:
  strategy: momentum
  grid:
    period: {from: 10, to: 1000, step: 10}
walk_forward: {train: 0.4, folds: 6}
