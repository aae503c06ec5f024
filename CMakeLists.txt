cmake_minimum_required(VERSION 3.25)
project(etscope VERSION 0.1.0 DESCRIPTION "An inspector for ExecuTorch captures" LANGUAGES CXX)

option(ETSCOPE_WERROR "Treat compiler warnings as errors" OFF)
option(ETSCOPE_UNIT_PER_FOLDER "Compile in small units: slower at first, and quicker after a change" OFF)
set(ETSCOPE_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_AUTOGEN_ORIGIN_DEPENDS OFF)  # moc need not wait for the libraries
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Fused multiply-add would make sums depend on the instruction set.
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers -ffp-contract=off)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    add_compile_options(-Wno-restrict)  # GCC bug 105329: it fires on "text" + std::string
endif()
if(ETSCOPE_WERROR)
    add_compile_options(-Werror)
endif()
if(ETSCOPE_SANITIZE)
    add_compile_options(-fsanitize=${ETSCOPE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    add_compile_definitions(_GLIBCXX_ASSERTIONS)
    add_link_options(-fsanitize=${ETSCOPE_SANITIZE})
endif()

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

# Parsing library headers and instantiating their templates is most of the time that a build or a lint takes, so a unity
# build compiles each target as one unit. Names in anonymous namespaces must therefore be unique within a target.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
function(allow_unit_per_folder target)
    if(NOT ETSCOPE_UNIT_PER_FOLDER)
        return()
    endif()
    set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
    get_target_property(sources ${target} SOURCES)
    foreach(source ${sources})
        cmake_path(GET source PARENT_PATH folder)
        cmake_path(GET folder FILENAME folder)
        set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder})
    endforeach()
endfunction()

find_package(FlatBuffers REQUIRED)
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
