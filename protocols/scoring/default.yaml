version: 1
summary: The annotations as given. Detections in other videos are false.
