version: 2
summary: EPIC-Kitchens-100 on its 138 validation videos at tIoU 0.1 to 0.5, over the classes that occur in them.
tiou: [0.1, 0.2, 0.3, 0.4, 0.5]
videos: 138
instances: 9668
