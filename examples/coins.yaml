# One learned policy for a folder of coins, beside equal weights and the trend rule that its training starts from:
#   tapewalk run examples/coins.yaml --data "FOLDER/*.csv" --set split=2021-01-01
version: 1
data: {assets: coins/*.csv}
split: 2021-01-01
broker: {cash: 100000, fee: 0.001, fill: next_open}
strategies:
  hold: {use: buy_and_hold}
  trend: {use: trend, volatility: 0.5}
  rl: {use: policy, volatility: 0.5, seeds: [0, 1, 2]}
