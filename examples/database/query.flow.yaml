headrace: 1
name: Query from Python
parameters:
  city: Eastwick
steps:
  once: {type: generate}
  streets:
    type: python
    code: |
      def transform(rows, context):
          db = context.services["db"]
          return db.query(
              "SELECT STREET_NAME AS street FROM ADDRESS WHERE CITY = :city ORDER BY street",
              city=context.params["city"],
          )
  show: {type: log}
hops:
  - once -> streets
  - streets -> show
