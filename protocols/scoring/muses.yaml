version: 2
summary: MUSES on its 1,110 validation videos. A segment with several labels is an instance of each.
subset: val
deadlines_s: [10, 30, 60]
ranking_deadline_s: 30
videos: 1110
instances: 9278
