title: Compression of the memory
measured_on: {thumos14-captions: {}}
rows:
  - {name: "no compression", method: matr}
  - {name: "compression 2", method: matr, changes: {model.compression: 2}}
  - {name: "compression 4", method: matr, changes: {model.compression: 4}}
  - {name: "compression 8", method: matr, changes: {model.compression: 8}}
