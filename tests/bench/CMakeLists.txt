# Built with the tests, but no test: it measures and asserts nothing.
add_executable(bench_core bench_core.cpp)
set_target_properties(bench_core PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(bench_core PRIVATE etscope_test_support)
add_dependencies(bench_core etscope)

add_executable(bench_window bench_window.cpp)
set_target_properties(bench_window PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(bench_window PRIVATE etscope_test_support etscope_gui)
