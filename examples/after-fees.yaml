# The exact policy gradient under realistic execution: fills at the next open, and a 0.1% fee.
# With candles of your own: tapewalk run examples/after-fees.yaml --data FILE
version: 1
data: {exchange: coinbaseexchange, symbol: BTC/USD, interval: 15m, from: 2014-12-01, to: 2017-06-14}
split: 2016-09-25
broker: {cash: 1000000, fee: 0.001, fill: next_open}
returns: per_unit
strategies:
  hold: {use: buy_and_hold, units: 2}
  rl:
    use: policy # with costs, its method is the exact one
    indicators: [price] # no volume, which differs from one exchange to the next
    train:
      seed: 0
      members: 8 # networks that vote
      mirror: true # train on the market upside down as well
