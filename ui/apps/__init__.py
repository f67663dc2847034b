"""The self-made apps, served on a host name of their own."""
