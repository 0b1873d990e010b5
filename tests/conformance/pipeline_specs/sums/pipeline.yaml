description: Exact sums and conditions on logical types, beside a table source with a decimal.
sources:
  amounts:
    upload: sums/*.csv
    columns:
      shop: string
      day: date
      at: datetime
      small: int
      size: long
      price: {type: decimal, precision: 12, scale: 2}
      wide: decimal
  rates:
    table: kinds.rates
    columns:
      shop: string
      rate: {type: decimal, precision: 4, scale: 3}
steps:
  - join: {type: left, keys: {amounts: shop, rates: shop}}
  - group_by: shop
    aggregate:
      small: Sum(small)
      size: Sum(size)
      price: Sum(price)
      wide: Sum(wide)
      rate: Sum(rate)
      dear: SumIf(price):condition(price > 1)
      leap_days: CountIf(day):condition(day != null && day.getDayOfMonth() == 29)
      spread: Variance(small)
      large_at: AnyIf(at):condition(wide > 1)
sinks:
  - {name: totals, table: kinds.sums, mode: replace}
