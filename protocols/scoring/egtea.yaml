version: 2
summary: EGTEA at tIoU 0.1 to 0.5, as HAT scores it. Each of its four folds has its own test videos.
tiou: [0.1, 0.2, 0.3, 0.4, 0.5]
