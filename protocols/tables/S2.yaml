title: NMS threshold
measured_on: {thumos14-captions: {}}
rows:
  - {name: "NMS 0.1", method: matr, changes: {decoding.nms_iou: 0.1}}
  - {name: "NMS 0.2", method: matr, changes: {decoding.nms_iou: 0.2}}
  - {name: "NMS 0.3", method: matr, changes: {decoding.nms_iou: 0.3}}
  - {name: "NMS 0.4", method: matr, changes: {decoding.nms_iou: 0.4}}
  - {name: "NMS 0.5", method: matr, changes: {decoding.nms_iou: 0.5}}
  - {name: "NMS 0.6", method: matr, changes: {decoding.nms_iou: 0.6}}
  - {name: "NMS 0.7", method: matr, changes: {decoding.nms_iou: 0.7}}
