# Portfolios of daily stock files, each named after its ticker: tapewalk run examples/stocks.yaml --data "FOLDER/*.csv"
version: 1
data: {assets: stocks/*.csv}
split: 2012-09-04
end: 2017-09-01
broker: {cash: 100000, fee: 0.0005, lot: 1, borrow_rate: 0.005}
strategies:
  rebalance: {use: rebalance.py:Rebalance}
  top5: {use: top_momentum.py:TopMomentum}
  pairs: {use: pairs.py:Pairs, first: XOM, second: CVX}
