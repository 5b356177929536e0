"""The kinds of step, and how each is carried out. Other packages decide when to take one."""
