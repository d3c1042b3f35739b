"""Methods: networks, their training objectives and their streams. They know no files and no scores."""
