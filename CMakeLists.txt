cmake_minimum_required(VERSION 3.25)
project(etscope VERSION 0.1.0 DESCRIPTION "An inspector for ExecuTorch captures" LANGUAGES CXX)

option(ETSCOPE_WERROR "Treat compiler warnings as errors" OFF)
option(ETSCOPE_UNIT_PER_FOLDER "Compile in small units: slower at first, and quicker after a change" OFF)
set(ETSCOPE_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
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
if(ETSCOPE_SANITIZE MATCHES "address,undefined" AND CMAKE_CXX_COMPILER_ID MATCHES Clang)
    # Every use of a pointer has these checks, and their messages are a quarter of the code. ASan reports the trap.
    add_compile_options(-fsanitize-trap=alignment,null,pointer-overflow)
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

# Runs moc on a target's headers and Qt Test sources. AUTOMOC would have it read every library header for each of them,
# and would compile its output as a further unit, which together is a fifteenth of the build.
function(add_moc target)
    get_target_property(sources ${target} SOURCES)
    list(FILTER sources INCLUDE REGEX "\\.h$|(^|/)test_[^/]+\\.cpp$")
    set(folder ${CMAKE_CURRENT_BINARY_DIR}/moc/${target})
    file(MAKE_DIRECTORY ${folder})
    foreach(source ${sources})
        cmake_path(ABSOLUTE_PATH source)
        cmake_path(GET source STEM name)
        if(source MATCHES "\\.h$")
            set(output ${folder}/moc_${name}.cpp)
        else()
            set(output ${folder}/${name}.moc)  # the source includes it
        endif()
        add_custom_command(OUTPUT ${output} COMMAND Qt6::moc --no-notes ${source} -o ${output} DEPENDS ${source} VERBATIM)
        list(APPEND outputs ${output})
    endforeach()
    # In a target of their own, they and the unit that holds them need not wait for the libraries to be linked.
    add_custom_target(${target}_moc DEPENDS ${outputs})
    add_dependencies(${target} ${target}_moc)
    target_sources(${target} PRIVATE ${outputs})
    target_include_directories(${target} PRIVATE ${folder})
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
