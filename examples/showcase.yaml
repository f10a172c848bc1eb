# Five classic strategies on intraday candles: tapewalk run examples/showcase.yaml --data FILE
version: 1
broker: {cash: 100000, fee: 0.001, slippage: 0.0002}
strategies:
  crossover: {use: crossover.py:Crossover}
  rsi: {use: rsi_reversion.py:RsiReversion}
  turtle: {use: turtle_breakout.py:Turtle}
  range: {use: opening_range.py:OpeningRange}
  grid: {use: grid.py:Grid}
