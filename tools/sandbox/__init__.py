"""Where the model's code runs, and the files that it works on."""
