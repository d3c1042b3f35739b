version: 2
summary: MultiTHUMOS on its 213 test videos at tIoU 0.1 to 0.9.
tiou: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
videos: 213
instances: 20208
