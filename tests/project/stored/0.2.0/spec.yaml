version: 1
title: Stored by 0.2.0
data:
  path: candles.csv
split: 0.7
broker:
  cash: 1000000.0
  fee: 0.001
  fee_per_unit: 0.0
  fee_per_order: 0.0
  slippage: 0.0
  leverage: 1.0
  maintenance_margin: 0.0
  interest: 0.0
  borrow_rate: 0.0
  multiplier: 1.0
  fill: next_open
  limit_fill: through
returns: equity
risk_free: 0.0
check: true
strategies:
  momentum:
    use: momentum
    period: 10
    units: 2
  rl:
    use: policy
    indicators:
    - price_gap(12)
    - volume_score(12)
    train:
      episodes: 512
      hidden: 3
    min_units: 0
    max_units: 4
    step: 1
    reuse: true
    allow_training_candles: false
    allow_other_interval: false
provenance:
  data: 3b4e0358f06b7758
  code: {}
  versions:
    tapewalk: 0.2.0
    python: 3.11.7
    numpy: 2.4.6
    pandas: 3.1.2
    numba: 0.68.1
    tensorflow: 2.22.1
