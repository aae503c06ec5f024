# etscope's runner. The main build makes it for this machine. This folder is also a project by itself, for another
# machine or another ExecuTorch: see docs/recording.md.
cmake_minimum_required(VERSION 3.25)
project(etscope-runner LANGUAGES CXX)

set(EXECUTORCH "" CACHE PATH "A folder with ExecuTorch's include/ and lib/; by default that of its wheel")
set(RUNNER_LIBRARIES "" CACHE STRING "ExecuTorch's libraries to link, whole; by default the wheel's for the CPU")
set(RUNNER_MORE_LIBRARIES "" CACHE STRING "Further kernels and backends to link, whole")

cmake_path(SET root NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../..)
set(folder ${CMAKE_BINARY_DIR}/lib/etscope/runners/${CMAKE_SYSTEM_PROCESSOR})
file(MAKE_DIRECTORY ${folder})

set(executorch ${EXECUTORCH})
set(runtime "an own build of ExecuTorch")
if(NOT executorch)
    set(executorch ${root}/build/executorch/${CMAKE_SYSTEM_PROCESSOR})
    execute_process(COMMAND ${root}/packaging/runner/fetch ${CMAKE_SYSTEM_PROCESSOR} ${executorch})
    if(NOT EXISTS ${executorch}/lib)
        if(PROJECT_IS_TOP_LEVEL)
            message(FATAL_ERROR "ExecuTorch's wheel cannot be had.")
        endif()
        message(WARNING "ExecuTorch's wheel cannot be had, so `etscope run` has no runner. All else works.")
        return()
    endif()
    file(STRINGS ${executorch}/lib/pkgconfig/executorch.pc version REGEX ^Version)
    string(REPLACE "Version:" "ExecuTorch" runtime ${version})
endif()

set(libraries ${RUNNER_LIBRARIES})
if(NOT libraries)
    foreach(name "" _threadpool _kernels_optimized _kernels_quantized _backend_xnnpack)
        list(APPEND libraries ${executorch}/lib/libexecutorch${name}.so)
    endforeach()
endif()
list(APPEND libraries ${RUNNER_MORE_LIBRARIES})

# The device needs nothing installed: the runner's folder has every library, and the loader.
set(carried ${libraries})
list(FILTER carried INCLUDE REGEX "\\.so[.0-9]*$")
set(loader_x86_64 ld-linux-x86-64.so.2)
set(loader_aarch64 ld-linux-aarch64.so.1)
if(CMAKE_SYSTEM_NAME STREQUAL Linux AND NOT EXECUTORCH)
    foreach(name ${loader_${CMAKE_SYSTEM_PROCESSOR}} libc.so.6 libdl.so.2 libgcc_s.so.1 libm.so.6 libpthread.so.0
            libstdc++.so.6)
        execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=${name}
            OUTPUT_VARIABLE path OUTPUT_STRIP_TRAILING_WHITESPACE)
        list(APPEND carried ${path})
    endforeach()
    list(APPEND carried ${root}/packaging/runner/NOTICE)
    file(COPY_FILE ${executorch}/LICENSE ${folder}/LICENSE.executorch ONLY_IF_DIFFERENT)
endif()
foreach(path ${carried})
    cmake_path(GET path FILENAME name)
    file(COPY_FILE ${path} ${folder}/${name} ONLY_IF_DIFFERENT)
endforeach()

find_program(FLATC flatc REQUIRED NO_CMAKE_FIND_ROOT_PATH)
find_file(FLATBUFFERS_HEADER flatbuffers/flatbuffers.h PATHS /usr/include REQUIRED NO_CMAKE_FIND_ROOT_PATH)
cmake_path(GET FLATBUFFERS_HEADER PARENT_PATH flatbuffers)
# A link keeps this machine's other headers away from a cross compiler.
set(generated ${CMAKE_CURRENT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${generated})
file(CREATE_LINK ${flatbuffers} ${generated}/flatbuffers SYMBOLIC)
add_custom_command(
    OUTPUT ${generated}/schema/runner_generated.h
    COMMAND ${FLATC} --cpp --scoped-enums -o ${generated}/schema ${root}/schema/runner.fbs
    DEPENDS ${root}/schema/runner.fbs
    VERBATIM)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(etscope-runner ${sources} ${generated}/schema/runner_generated.h)
target_compile_features(etscope-runner PRIVATE cxx_std_17)
target_include_directories(etscope-runner PRIVATE ${root})
target_include_directories(etscope-runner SYSTEM PRIVATE
    ${generated} ${executorch}/include ${executorch}/include/executorch/runtime/core/portable_type/c10)
target_compile_definitions(etscope-runner PRIVATE
    C10_USING_CUSTOM_GENERATED_MACROS ET_EVENT_TRACER_ENABLED RUNNER_RUNTIME="${runtime}")
if(libraries MATCHES threadpool)
    target_compile_definitions(etscope-runner PRIVATE ET_USE_THREADPOOL)
endif()
# A sanitiser's library would have to be carried to the device too.
target_compile_options(etscope-runner PRIVATE -O2 -fno-sanitize=all)
# Kernels and backends only register themselves, so the linker must be told to keep them. The older kind of search path
# also holds for the libraries' own libraries.
target_link_libraries(etscope-runner PRIVATE
    -fno-sanitize=all -Wl,--strip-all,--disable-new-dtags,--no-as-needed,--whole-archive ${libraries} -Wl,--no-whole-archive)
set_target_properties(etscope-runner PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${folder}
    BUILD_WITH_INSTALL_RPATH ON
    INSTALL_RPATH $ORIGIN)
