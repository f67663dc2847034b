"""The program that runs on the desktop. It opens no record and loads no model."""
