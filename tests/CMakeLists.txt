find_package(Qt6 6.4 REQUIRED COMPONENTS Test)

file(GLOB support CONFIGURE_DEPENDS support/*.cpp support/*.h fuzz/targets.cpp)
add_library(etscope_test_support STATIC ${support})
set_target_properties(etscope_test_support PROPERTIES LINKER_LANGUAGE CXX)
target_link_libraries(etscope_test_support PUBLIC etscope_core etscope_schema hwy::hwy)
target_compile_definitions(etscope_test_support PUBLIC
    ETSCOPE_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data"
    ETSCOPE_PROGRAM="$<TARGET_FILE:etscope>")

# Each test_*.cpp in a folder is one Qt Test program, linked with the given libraries.
function(add_tests folder)
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/test_*.cpp)
    foreach(source ${sources})
        cmake_path(GET source STEM name)
        add_executable(${name} ${source})
        set_target_properties(${name} PROPERTIES AUTOMOC ON RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
        target_link_libraries(${name} PRIVATE etscope_test_support Qt6::Test ${ARGN})
        target_compile_options(${name} PRIVATE -O0)  # their own code takes longer to optimise than to run
        if(first)
            target_precompile_headers(${name} REUSE_FROM ${first})
        else()
            target_precompile_headers(${name} PRIVATE ${ETSCOPE_COMMON_HEADERS} <QTest> <random>)
            set(first ${name})
        endif()
        add_test(NAME ${name} COMMAND ${name})
        set_tests_properties(${name} PROPERTIES TIMEOUT 600 ENVIRONMENT QT_QPA_PLATFORM=offscreen)
    endforeach()
endfunction()

add_tests(core)
add_tests(window etscope_gui)
add_subdirectory(bench)

# Other builds only compile it, for the warnings and the linter.
add_library(fuzzer_entry OBJECT fuzz/fuzzer.cpp)
target_link_libraries(fuzzer_entry PUBLIC etscope_test_support)
if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
    add_executable(fuzzer)
    set_target_properties(fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    target_link_libraries(fuzzer PRIVATE fuzzer_entry -fsanitize=fuzzer)
endif()
