version: 2
summary: THUMOS14 with 212 test videos, as MATR, OAT and ActionFormer score it. Detections in other videos are false.
videos: 212
instances: 3358
