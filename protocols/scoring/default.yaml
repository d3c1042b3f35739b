version: 2
summary: The annotations as given. Detections in other videos are false.
