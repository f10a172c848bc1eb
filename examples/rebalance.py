"""Equal weights in every asset that trades, restored each month."""

from tapewalk import Market, Strategy


class Rebalance(Strategy):
    tolerance: float = 0  # leave a weight alone while it is this close

    def on_candle(self, market: Market) -> None:
        if market.new_month:
            tradable = [asset for asset in market.assets if asset.tradable]
            for asset in tradable:
                asset.target_weight(1 / len(tradable), self.tolerance)
