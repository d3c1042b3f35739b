title: Detection and anticipation ranges
measured_on: {thumos14-captions: {}}
rows:
  - {name: "Td 8; Ta 8", method: matr, changes: {loss.detection_steps: 8, loss.anticipation_steps: 8}}
  - {name: "Td 16; Ta 0", method: matr, changes: {loss.detection_steps: 16, loss.anticipation_steps: 0}}
  - {name: "Td 16; Ta 8", method: matr, changes: {loss.detection_steps: 16, loss.anticipation_steps: 8}}
  - {name: "Td 16; Ta 16", method: matr, changes: {loss.detection_steps: 16, loss.anticipation_steps: 16}}
  - {name: "Td 24; Ta 8", method: matr, changes: {loss.detection_steps: 24, loss.anticipation_steps: 8}}
  - {name: "Td 32; Ta 0", method: matr, changes: {loss.detection_steps: 32, loss.anticipation_steps: 0}}
