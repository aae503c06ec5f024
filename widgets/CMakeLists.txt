find_package(QCustomPlotQt6 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp *.h)
add_library(etscope_widgets STATIC ${sources})
set_target_properties(etscope_widgets PROPERTIES AUTOMOC ON)
target_link_libraries(etscope_widgets
    PUBLIC etscope_core Qt6::Widgets
    PRIVATE Qt6::Svg QCustomPlotQt6::QCustomPlotQt6)
target_precompile_headers(etscope_widgets PRIVATE ${ETSCOPE_COMMON_HEADERS} <QPainter> <QWidget>)
# Without this, a variable named "slots" or "emit" in a core header would break the build.
target_compile_definitions(etscope_widgets PUBLIC QT_NO_KEYWORDS)
