version: 2
summary: ActivityNet 1.3 on its 4,728 validation videos at tIoU 0.5 to 0.95.
subset: validation
tiou: [0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95]
deadlines_s: [10, 30, 60]  # as for MUSES, whose steps are as slow
ranking_deadline_s: 30
videos: 4728
instances: 7293
