find_package(QCustomPlotQt6 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(igraph REQUIRED IMPORTED_TARGET igraph)

add_precompiled(qt_headers HEADERS ${widget_headers} LIBRARIES Qt6::Widgets)
target_compile_definitions(qt_headers PRIVATE QT_NO_KEYWORDS)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp *.h)
add_library(etscope_widgets STATIC ${sources})
set_target_properties(etscope_widgets PROPERTIES AUTOMOC ON)
target_link_libraries(etscope_widgets
    PUBLIC etscope_core Qt6::Widgets
    PRIVATE PkgConfig::igraph Qt6::Svg QCustomPlotQt6::QCustomPlotQt6)
use_precompiled(qt_headers etscope_widgets)
allow_unit_per_folder(etscope_widgets)
# Without this, a variable named "slots" or "emit" in a core header would break the build.
target_compile_definitions(etscope_widgets PUBLIC QT_NO_KEYWORDS)
