title: Size of the memory
measured_on: {thumos14-captions: {seeds: 3}}
rows:
  - {name: "w/o memory", method: matr-no-memory}
  - {name: "memory 1", method: matr, changes: {model.memory_segments: 1}}
  - {name: "memory 3", method: matr, changes: {model.memory_segments: 3}}
  - {name: "memory 7", method: matr, changes: {model.memory_segments: 7}}
  - {name: "memory 11", method: matr, changes: {model.memory_segments: 11}}
  - {name: "memory 15", method: matr, changes: {model.memory_segments: 15}}
  - {name: "memory 19", method: matr, changes: {model.memory_segments: 19}}
