"""Every feature through every interface, on a small home and on a large one."""
