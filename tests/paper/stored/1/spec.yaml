version: 1
data: candles.csv
broker: {fee: 0.001}
strategies:
  momentum: {use: momentum, period: 3, units: 2}
  ascent: {use: sharpe_ascent, lags: 2, epochs: 3}
