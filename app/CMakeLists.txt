find_package(CLI11 REQUIRED)

file(GLOB_RECURSE cli CONFIGURE_DEPENDS cli/*.cpp)
add_library(etscope_cli STATIC ${cli})
target_link_libraries(etscope_cli PUBLIC etscope_core PRIVATE CLI11::CLI11)
add_executable(etscope main.cpp)
target_link_libraries(etscope PRIVATE etscope_cli)

file(GLOB_RECURSE gui CONFIGURE_DEPENDS gui/*.cpp gui/*.h)
add_library(etscope_gui STATIC ${gui})
set_target_properties(etscope_gui PROPERTIES AUTOMOC ON)
target_link_libraries(etscope_gui PUBLIC etscope_widgets)
allow_unit_per_folder(etscope_gui)
if(ETSCOPE_SANITIZE MATCHES address)
    target_compile_definitions(etscope_gui PRIVATE ETSCOPE_CHECKS_LEAKS)
endif()
add_executable(etscope-gui gui_main.cpp)
target_link_libraries(etscope-gui PRIVATE etscope_gui etscope_cli)
qt_add_resources(etscope-gui icon PREFIX / BASE ../resources FILES ../resources/etscope.svg)

foreach(target etscope_cli etscope_gui etscope-gui)
    optimise_lightly(${target})
endforeach()
use_precompiled(core_headers etscope_cli etscope)
use_precompiled(qt_headers etscope_gui etscope-gui)

add_subdirectory(runner)
if(TARGET etscope-runner)
    add_dependencies(etscope etscope-runner)
endif()

# The program looks for the sample where an installed one would have it.
file(COPY ${PROJECT_SOURCE_DIR}/resources/sample DESTINATION ${PROJECT_BINARY_DIR}/share/etscope)

# Help shows the manual from inside the program, so it is there however that was installed.
file(GLOB_RECURSE manual CONFIGURE_DEPENDS ../docs/*.md ../docs/*.png)
qt_add_resources(etscope_gui manual PREFIX /manual BASE .. FILES ../README.md ../CHANGELOG.md ${manual})
