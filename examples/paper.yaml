# The set-up of "Trading Bitcoin with Reinforcement Learning": holdings of 0 to 4 coins, no fees, fills at the close.
# With candles of your own: tapewalk run examples/paper.yaml --data FILE --set split=0.7
version: 1
data: {exchange: coinbaseexchange, symbol: BTC/USD, interval: 15m, from: 2014-12-01, to: 2017-06-14}
split: 2016-09-25
broker: {cash: 1000000, fee: 0, fill: close}
returns: per_unit
strategies:
  hold: {use: buy_and_hold, units: 2}
  momentum: {use: momentum, period: 30, units: 4}
  rl: {use: policy, method: paper, train: {episodes: 3000000, seed: 0}}
