find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_package(fmt REQUIRED)
find_package(pugixml REQUIRED)
find_package(RapidJSON REQUIRED)
find_package(Threads REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(ZLIB REQUIRED)
# libzip's own CMake package fails unless its command-line tools are installed too.
find_package(PkgConfig REQUIRED)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/core/api/[^/]+$")
add_library(etscope_core STATIC ${sources})
target_include_directories(etscope_core PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(etscope_core PUBLIC ETSCOPE_VERSION="${PROJECT_VERSION}")
target_link_libraries(etscope_core
    PUBLIC fmt::fmt Threads::Threads
    PRIVATE etscope_schema Eigen3::Eigen hwy::hwy PkgConfig::libzip pugixml::pugixml yaml-cpp ZLIB::ZLIB)
target_precompile_headers(etscope_core PRIVATE ${ETSCOPE_COMMON_HEADERS})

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

# RapidJSON adds to a null pointer to learn that an empty stack must grow.
if(ETSCOPE_SANITIZE MATCHES undefined)
    set_source_files_properties(formats/json.cpp report/json_writer.cpp PROPERTIES
        COMPILE_OPTIONS -fno-sanitize=pointer-overflow SKIP_PRECOMPILE_HEADERS ON)
endif()
