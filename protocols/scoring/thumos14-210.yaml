version: 2
summary: THUMOS14 as G-TAD, AFSD and STPN score it, without the mislabelled videos 270 and 1496.
excluded_videos: [video_test_0000270, video_test_0001292, video_test_0001496]  # 1292 has only Ambiguous segments
videos: 210
instances: 3311
