title: Number of instance queries
measured_on: {thumos14-captions: {}}
rows:
  - {name: "10 queries", method: matr, changes: {model.queries: 10}}
  - {name: "20 queries", method: matr, changes: {model.queries: 20}}
  - {name: "30 queries", method: matr, changes: {model.queries: 30}}
