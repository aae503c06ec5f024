# Not tests: they measure and assert nothing. The script run drives them.
foreach(name bench_core bench_files bench_window)
    add_executable(${name} EXCLUDE_FROM_ALL ${name}.cpp)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    target_link_libraries(${name} PRIVATE etscope_test_support)
endforeach()
target_link_libraries(bench_window PRIVATE etscope_gui)
add_dependencies(bench_core bench_files)
