find_package(CLI11 REQUIRED)

add_executable(etscope main.cpp cli/arguments.cpp cli/commands.cpp)
target_link_libraries(etscope PRIVATE etscope_core CLI11::CLI11)
