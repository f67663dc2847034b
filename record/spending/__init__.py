"""The one daily budget for all that runs unattended."""
