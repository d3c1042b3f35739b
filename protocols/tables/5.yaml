title: Prediction heads
measured_on: {thumos14-captions: {}}
rows:
  - {name: "start Reg; end Reg", method: matr, changes: {model.start_regions: false}}
  - {name: "start Reg+Cls; end Reg", method: matr}
  - {name: "start Reg+Cls; end Reg+Cls", method: matr, changes: {model.end_regions: true}}
