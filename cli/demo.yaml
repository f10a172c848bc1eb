version: 1
title: Tapewalk demo (synthetic candles)
split: 0.7
broker: {cash: 1000000, fill: close}
returns: per_unit
strategies:
  hold: {use: buy_and_hold, units: 2}
  momentum: {use: momentum, period: 30, units: 4}
  rl: {use: policy, train: {episodes: 100000, seed: 0}}
