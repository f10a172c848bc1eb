version: 1
title: Tapewalk demo (synthetic candles)
split: 0.7
broker: {cash: 105000, fill: close}  # enough for the 4 coins that the policy may hold, at their dearest
strategies:
  hold: {use: buy_and_hold}
  momentum: {use: momentum, period: 30}
  rl: {use: policy, train: {episodes: 100000, seed: 0}}
