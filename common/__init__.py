"""What any package may use: checks of arguments, times, files and the progress bar."""
