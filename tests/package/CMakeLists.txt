find_package(Qt6 6.4 REQUIRED COMPONENTS Test)

add_executable(test_api test_api.cpp)
set_target_properties(test_api PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
set_target_properties(test_api PROPERTIES AUTOMOC ON)
target_compile_definitions(test_api PRIVATE ETSCOPE_SAMPLE="${PROJECT_SOURCE_DIR}/resources/sample")
target_link_libraries(test_api PRIVATE etscope::etscope Qt6::Test)
add_test(NAME test_api COMMAND test_api)

# Never built here: this only gives clang-tidy the example's compile command.
add_library(package_example OBJECT EXCLUDE_FROM_ALL example/main.cpp)
target_link_libraries(package_example PRIVATE etscope::etscope)

# These test scripts and packages, of which a sanitiser says nothing. An ordinary program cannot load a sanitised library.
if(NOT ETSCOPE_SANITIZE)
    # `make test` installs pytest for Debian's Python.
    find_program(PYTHON python3 HINTS /usr/bin)
    add_test(NAME test_python WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/packaging/python
        COMMAND ${PYTHON} -B -m pytest tests/without_pytorch)
    set_tests_properties(test_python PROPERTIES ENVIRONMENT ETSCOPE=$<TARGET_FILE:etscope>)
    add_test(NAME test_guides COMMAND ${PROJECT_SOURCE_DIR}/docs/make-guides --check $<TARGET_FILE:etscope>)
    add_test(NAME test_sample COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/open-sample $<TARGET_FILE:etscope>)

    add_test(NAME test_install COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/test-install ${PROJECT_BINARY_DIR})
    add_test(NAME test_upgraded_header COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/test-upgraded-header)
    set_tests_properties(test_install test_upgraded_header PROPERTIES
        TIMEOUT 120 ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER};CMAKE_GENERATOR=${CMAKE_GENERATOR}")
endif()
