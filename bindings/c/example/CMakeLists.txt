cmake_minimum_required(VERSION 3.20)
project(tug LANGUAGES C)

find_package(quickmarch REQUIRED)
add_executable(tug tug.c)
target_link_libraries(tug PRIVATE quickmarch::static)
