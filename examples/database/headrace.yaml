headrace: 1
services:
  db: {type: database, url: "sqlite:///./addresses.db"}
