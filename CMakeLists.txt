cmake_minimum_required(VERSION 3.25)
project(etscope VERSION 0.2.0 DESCRIPTION "An inspector for ExecuTorch captures" LANGUAGES CXX)

option(ETSCOPE_WERROR "Treat compiler warnings as errors" OFF)
option(ETSCOPE_UNIT_PER_FOLDER "Compile in small units: slower at first, and quicker after a change" OFF)
set(ETSCOPE_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers $<$<CXX_COMPILER_ID:Clang>:-Wcomma>)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    add_compile_options(-Wno-restrict)  # GCC bug 105329: it fires on "text" + std::string
endif()
if(ETSCOPE_WERROR)
    add_compile_options(-Werror)
endif()

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

include(packaging/cmake/sanitisers.cmake)
include(packaging/cmake/units.cmake)
include(packaging/cmake/optimisation.cmake)
include(packaging/cmake/precompiled.cmake)

find_package(FlatBuffers REQUIRED)
find_package(fmt REQUIRED)
find_package(hwy REQUIRED)
find_package(Qt6 6.4 REQUIRED COMPONENTS Widgets Svg PrintSupport)

add_subdirectory(schema)
add_subdirectory(core)
add_subdirectory(widgets)
add_subdirectory(app)

option(BUILD_TESTING "Build the tests and benchmarks" ON)
if(BUILD_TESTING)
    enable_testing()
    add_subdirectory(tests)
endif()
add_subdirectory(packaging)
