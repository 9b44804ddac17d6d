"""A driver for Triton, which launches its PTX or LLVM IR on a device of warpsift's."""
