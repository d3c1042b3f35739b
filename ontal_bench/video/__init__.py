"""From video files to features, causally. It needs the `video` extra."""
