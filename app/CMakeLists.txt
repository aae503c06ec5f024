find_package(CLI11 REQUIRED)

file(GLOB gui CONFIGURE_DEPENDS gui/*.cpp gui/*.h)
add_library(etscope_gui STATIC ${gui})
set_target_properties(etscope_gui PROPERTIES AUTOMOC ON)
target_link_libraries(etscope_gui PUBLIC etscope_widgets)
target_precompile_headers(etscope_gui PRIVATE ${ETSCOPE_COMMON_HEADERS} <QtWidgets>)

file(GLOB cli CONFIGURE_DEPENDS cli/*.cpp)
add_executable(etscope main.cpp ${cli})
target_link_libraries(etscope PRIVATE etscope_gui CLI11::CLI11)
qt_add_resources(etscope icon PREFIX / BASE ../resources FILES ../resources/etscope.svg)

# The program looks for the sample where an installed one would have it.
file(COPY ${PROJECT_SOURCE_DIR}/resources/sample DESTINATION ${PROJECT_BINARY_DIR}/share/etscope)
