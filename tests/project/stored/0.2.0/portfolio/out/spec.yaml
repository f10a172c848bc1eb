version: 1
title: A portfolio stored by 0.2.0
data:
  assets:
    AAA:
      path: /tmp/stored/portfolio/AAA.csv
    BBB:
      path: /tmp/stored/portfolio/BBB.csv
split: '2024-01-20'
broker:
  cash: 100000.0
  fee: 0.001
  fee_per_unit: 0.0
  fee_per_order: 0.0
  slippage: 0.0005
  leverage: 2.0
  maintenance_margin: 0.0
  interest: 0.0
  borrow_rate: 0.0
  funding:
    AAA:
      encoding: utf-8
      path: /tmp/stored/portfolio/funding.csv
  lot:
    AAA: 1.0
    BBB: 100.0
  multiplier: 1.0
  deposits:
    amount: 500.0
    every: month
  fill: next_open
  limit_fill: through
returns: equity
risk_free: 0.02
benchmark: AAA
check: true
strategies:
  hold:
    use: buy_and_hold
  guarded:
    use: /tmp/stored/portfolio/guarded.py:Guarded
    period: 5
sweep:
  strategy: guarded
  grid:
    period:
      from: 5
      to: 15
      step: 5
provenance:
  data: 7e42e29936789dcf
  code:
    guarded: bd67873aa00f0a3685c84a3a310078e1db6322a4f90175e1a49291b9c06716f9
  versions:
    tapewalk: 0.2.0
    python: 3.11.7
    numpy: 2.4.6
    pandas: 3.1.2
    numba: 0.68.1
    tensorflow: 2.22.1
