version: 2
summary: THUMOS14 with instances rebuilt from labels on 6-frame steps, the kind of ground truth behind SimOn*.
excluded_videos: [video_test_0001292]
frames_per_step: 6
videos: 212
instances: 3358
