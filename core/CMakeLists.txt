find_package(Boost 1.74 REQUIRED CONFIG)
find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_package(pugixml REQUIRED)
find_package(RapidJSON REQUIRED)
find_package(Threads REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(ZLIB REQUIRED)
# libzip's own CMake package fails unless its command-line tools are installed too.
find_package(PkgConfig REQUIRED)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)
# For checksums of weights, where it is four times as fast as zlib.
pkg_check_modules(libdeflate REQUIRED IMPORTED_TARGET libdeflate)
pkg_check_modules(libuv REQUIRED IMPORTED_TARGET libuv)
# Only libarchive's tar reader is used. The shared library loads XML and Unicode libraries, which would double the time
# that a small command takes.
find_library(LIBARCHIVE NAMES libarchive.a archive REQUIRED)
find_path(UTFCPP utf8.h PATH_SUFFIXES utf8cpp REQUIRED)

add_library(etscope_core STATIC)
target_include_directories(etscope_core PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(etscope_core PUBLIC ETSCOPE_VERSION="${PROJECT_VERSION}")
set(libraries etscope_schema Boost::headers Eigen3::Eigen hwy::hwy ${LIBARCHIVE} PkgConfig::libzip pugixml::pugixml
    PkgConfig::libdeflate PkgConfig::libuv yaml-cpp ZLIB::ZLIB)
target_link_libraries(etscope_core PUBLIC fmt::fmt Threads::Threads PRIVATE ${libraries})

# A layer is some folders that are compiled as one unit.
function(add_layer name)
    list(TRANSFORM ARGN APPEND /*.cpp)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARGN})
    add_library(${name} OBJECT ${sources})
    target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
    target_include_directories(${name} SYSTEM PRIVATE ${UTFCPP})
    target_compile_definitions(${name} PRIVATE ETSCOPE_VERSION="${PROJECT_VERSION}")
    target_link_libraries(${name} PRIVATE fmt::fmt ${libraries})
    target_sources(etscope_core PRIVATE $<TARGET_OBJECTS:${name}>)
    allow_unit_per_folder(${name})
endfunction()

add_layer(etscope_reading base formats)
add_layer(etscope_numbers tensor image ops)
add_layer(etscope_joining capture compiled model match health profile program taps)
add_layer(etscope_judging replay compare quant detectors)
add_layer(etscope_wording backends rules diagnosis report session gate)
add_layer(etscope_running devices)
optimise_lightly(etscope_wording)
optimise_lightly(etscope_running)

# What reports are made with.
set(embed ${PROJECT_SOURCE_DIR}/packaging/cmake/embed.cmake)
set(embedded report.js report.css reproduce.py numpy_ops.py)
list(TRANSFORM embedded PREPEND ${PROJECT_SOURCE_DIR}/resources/report/)
add_custom_command(
    OUTPUT embedded.cpp
    COMMAND ${CMAKE_COMMAND} -DFOLDER=${PROJECT_SOURCE_DIR}/resources/report -DOUTPUT=embedded.cpp -P ${embed}
    DEPENDS ${embed} ${embedded}
    VERBATIM)
target_sources(etscope_core PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)

add_precompiled(core_headers)
use_precompiled(core_headers etscope_reading etscope_joining etscope_judging etscope_wording etscope_running)
target_precompile_headers(etscope_numbers PRIVATE ${standard_headers})
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    target_precompile_headers(etscope_numbers PRIVATE <immintrin.h>)
endif()

# Highway includes each of these once for every instruction set.
set(kernels
    ops/families/matmul.cpp ops/families/weight_rows.cpp
    tensor/decode.cpp tensor/diff_kernel.cpp tensor/quick_kernel.cpp tensor/score_kernel.cpp)
set_source_files_properties(${kernels} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# Unoptimised, every value of these loops would go through memory that a sanitiser checks.
if(ETSCOPE_SANITIZE)
    target_compile_options(etscope_numbers PRIVATE -O1)
endif()

# The public API. Shared, so that its users need none of the libraries above, and see no other symbol.
add_library(etscope_api SHARED api/etscope.cpp)
add_library(etscope::etscope ALIAS etscope_api)
target_sources(etscope_api PUBLIC FILE_SET HEADERS BASE_DIRS api FILES api/etscope/etscope.h)
target_compile_features(etscope_api INTERFACE cxx_std_17)
target_link_libraries(etscope_api PRIVATE etscope_core)
target_link_options(etscope_api PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,ALL>)
set_target_properties(etscope_api PROPERTIES
    OUTPUT_NAME etscope
    EXPORT_NAME etscope
    VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON)

# RapidJSON adds to a null pointer to learn that an empty stack must grow. Unoptimised, it takes several calls for a byte.
if(ETSCOPE_SANITIZE MATCHES undefined)
    set_source_files_properties(formats/text/json_parsing.cpp formats/text/json_writer.cpp PROPERTIES
        COMPILE_OPTIONS "-O1;-fno-sanitize=pointer-overflow" SKIP_PRECOMPILE_HEADERS ON)
endif()
