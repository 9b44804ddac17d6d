"""`warpsift fuzz --triton`: looks for bugs of the installed Triton in generated programs."""
