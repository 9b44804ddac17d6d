"""What Python's GPU frameworks need in order to run on warpsift's device. It has no public names.

The `warpsift` command carries a copy, so that it works in an interpreter without our package. So
nothing here may import `warpsift`.
"""
