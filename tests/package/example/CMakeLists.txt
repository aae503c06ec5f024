cmake_minimum_required(VERSION 3.25)
project(example LANGUAGES CXX)

# A project that asks for the first release gets any later one of 0.x.
find_package(etscope 0.1 REQUIRED)
add_executable(example main.cpp)
target_link_libraries(example PRIVATE etscope::etscope)
