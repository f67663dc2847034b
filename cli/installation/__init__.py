"""This installation of Everthread: starting it at login, and updating it."""
