headrace: 1
name: Create the ADDRESS table, and list the tables
steps:
  create:
    type: execute_sql
    database: db
    sql: |
      CREATE TABLE IF NOT EXISTS ADDRESS (
        ID INTEGER PRIMARY KEY,
        STREET_NAME TEXT NOT NULL,
        HOUSE_NUMBER TEXT,
        POSTAL_CODE TEXT,
        CITY TEXT NOT NULL
      )
  tables: {type: list_tables, database: db}
  show: {type: log, message: Found}
hops:
  - tables -> show
