find_package(Qt6 6.4 REQUIRED COMPONENTS Test)

add_executable(test_api test_api.cpp)
set_target_properties(test_api PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_moc(test_api)
target_compile_definitions(test_api PRIVATE ETSCOPE_SAMPLE="${PROJECT_SOURCE_DIR}/resources/sample")
target_link_libraries(test_api PRIVATE etscope::etscope Qt6::Test)
add_test(NAME test_api COMMAND test_api)

# Never built here: this only gives clang-tidy the example's compile command.
add_library(package_example OBJECT EXCLUDE_FROM_ALL example/main.cpp)
target_link_libraries(package_example PRIVATE etscope::etscope)

# A sanitized library cannot be loaded by an ordinary program.
if(NOT ETSCOPE_SANITIZE)
    add_test(NAME test_install COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/test-install ${PROJECT_BINARY_DIR})
    add_test(NAME test_upgraded_header COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/test-upgraded-header)
    set_tests_properties(test_install test_upgraded_header PROPERTIES
        TIMEOUT 120 ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER};CMAKE_GENERATOR=${CMAKE_GENERATOR}")
endif()
