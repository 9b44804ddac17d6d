# An ordinary project, which says nothing of warpsift.
cmake_minimum_required(VERSION 3.29)
project(bugs LANGUAGES CUDA)
enable_testing()

add_executable(bugs ../cuda/bugs.cu)
add_test(NAME racy COMMAND bugs scratch)
add_test(NAME fixed COMMAND bugs scratch fixed)
