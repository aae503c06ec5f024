find_package(Qt6 6.4 REQUIRED COMPONENTS Test)

file(GLOB support CONFIGURE_DEPENDS support/*.cpp support/*.h fuzz/targets.cpp)
add_library(etscope_test_support STATIC ${support})
target_compile_options(etscope_test_support PRIVATE -O0)  # test code takes longer to optimise than to run
target_link_libraries(etscope_test_support PUBLIC etscope_core etscope_schema hwy::hwy)
target_compile_definitions(etscope_test_support PUBLIC
    ETSCOPE_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data"
    ETSCOPE_PROGRAM="$<TARGET_FILE:etscope>")

# The runner loads this, so it is built as that is.
if(TARGET etscope-runner)
    add_library(faulty_backend MODULE support/faulty_backend/faulty_backend.cpp)
    target_include_directories(faulty_backend SYSTEM PRIVATE $<TARGET_PROPERTY:etscope-runner,INCLUDE_DIRECTORIES>)
    target_compile_definitions(faulty_backend PRIVATE $<TARGET_PROPERTY:etscope-runner,COMPILE_DEFINITIONS>)
    target_compile_options(faulty_backend PRIVATE -fno-sanitize=all)
    target_link_options(faulty_backend PRIVATE -fno-sanitize=all)
    set_target_properties(faulty_backend PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    add_dependencies(etscope_test_support faulty_backend etscope-runner)
endif()

# Each test_*.cpp in a folder is one Qt Test class and one test of CTest. All of a folder are in one program.
function(add_tests folder)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
    add_executable(${folder}_tests ${sources})
    set_target_properties(${folder}_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    set_target_properties(${folder}_tests PROPERTIES AUTOMOC ON)
    target_link_libraries(${folder}_tests PRIVATE etscope_test_support Qt6::Test ${ARGN})
    target_compile_options(${folder}_tests PRIVATE -O0)
    allow_unit_per_folder(${folder}_tests)
    list(FILTER sources INCLUDE REGEX "/test_[^/]+$")
    foreach(source ${sources})
        cmake_path(GET source STEM name)
        add_test(NAME ${name} COMMAND ${folder}_tests ${name})
        set_tests_properties(${name} PROPERTIES TIMEOUT 600 ENVIRONMENT QT_QPA_PLATFORM=offscreen)
    endforeach()
endfunction()

add_tests(core)
add_tests(window etscope_gui)
# The longest start first, so that no core waits for the other at the end.
set_tests_properties(test_manual test_tokens test_window PROPERTIES COST 100)
add_subdirectory(bench)

# Other builds only compile it, for the warnings and the linter.
add_library(fuzzer_entry OBJECT fuzz/fuzzer.cpp)
target_link_libraries(fuzzer_entry PUBLIC etscope_test_support)
if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
    add_executable(fuzzer)
    set_target_properties(fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    target_link_libraries(fuzzer PRIVATE fuzzer_entry -fsanitize=fuzzer)
endif()

if(CMAKE_BUILD_TYPE STREQUAL Debug AND NOT CMAKE_CXX_FLAGS_DEBUG MATCHES "-O[^0]")
    use_precompiled(core_headers etscope_test_support core_tests fuzzer_entry)
    use_precompiled(qt_headers window_tests)
endif()
