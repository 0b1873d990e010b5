description: Every kind of step, with fan-out, an argument and actions.
arguments: {floor: "2"}
sources:
  orders:
    upload: orders/*.csv
    columns: {id: long, shop: string, units: long, day: date}
  returns:
    file: returns/returns.csv
    columns: {id: long, shop: string, units: long, day: date}
steps:
  - {name: both, union: [orders, returns]}
  - {name: latest, deduplicate: id, keep: {max: day}}
  - {name: large, filter: "units != null && units >= ${floor}"}
  - name: checked
    wrangle:
      - send-to-error shop == null
      - uppercase :shop
  - name: totals
    group_by: shop
    aggregate: {orders: Count(*), all_units: Sum(units), last_day: Max(day)}
  - {name: shops, from: both, distinct: shop}
  - {name: renamed, from: latest, select: [id as order_id, day]}
  - {name: ends, from: orders, group_by: shop, aggregate: {first_id: First(id), last_id: Last(id), n: Count(*)}}
  - {name: earliest, from: both, deduplicate: day}
sinks:
  - {from: totals, table: kinds.totals, mode: replace}
  - {from: shops, table: kinds.shops, mode: replace}
  - {from: renamed, table: kinds.days, mode: replace}
  - {from: ends, table: kinds.ends, mode: replace}
  - {from: earliest, table: kinds.earliest, mode: replace}
actions:
  - {sql: "SELECT ${floor}", when: before}
  - {sql: "SELECT COUNT(*) + ${floor} FROM kinds.totals"}
