# yaml-language-server: $schema=.schemas/test.json
# `headrace test` runs orders.flow.yaml with these rows in place of its file, and writes nothing.
headrace: 1
tests:
  the customer with the most revenue comes first:
    given:
      orders:
        - {id: 1, customer: A, quantity: 2, price: 1.50}
        - {id: 2, customer: B, quantity: 1, price: 10.00}
        - {id: 3, customer: A, quantity: 1, price: 0.25}
    expect:
      report:
        - {customer: B, orders: 1, revenue: 10.00}
        - {customer: A, orders: 2, revenue: 3.25}
  an order with no customer is set aside:
    given:
      orders:
        - {id: 1, quantity: 2, price: 1.50}
    expect:
      rejects:
        - {id: 1, failed_rules: [has_customer]}
      report: {count: 0}
