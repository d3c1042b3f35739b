version: 2
summary: THUMOS14 as OpenTAD scores it, without video 270 and four instances that lie past their video's end.
excluded_videos: [video_test_0000270, video_test_0001292]  # 1292 has only Ambiguous segments
video_ends_s: {video_test_0000814: 181.2, video_test_0001081: 117.2}
videos: 211
instances: 3325
