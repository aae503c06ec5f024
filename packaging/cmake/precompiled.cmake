# GCC's precompiled headers are too large to pay, and ccache cannot keep what is compiled with one.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang OR CMAKE_CXX_COMPILER_LAUNCHER)
    set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)
endif()

# An upgraded package's headers have old dates, so the build does not see that they changed. Clang does, and stops.
file(GLOB_RECURSE precompiled ${PROJECT_BINARY_DIR}/*.hxx.pch)
foreach(file ${precompiled})
    execute_process(
        COMMAND ${CMAKE_CXX_COMPILER} -x c++ -std=c++${CMAKE_CXX_STANDARD} -fsyntax-only -Xclang -verify-pch ${file}
        RESULT_VARIABLE stale ERROR_QUIET)
    if(stale)
        file(REMOVE ${file})
    endif()
endforeach()

set(standard_headers <algorithm> <array> <bit> <cmath> <deque> <filesystem> <fmt/core.h> <functional> <iostream> <map>
    <memory> <mutex> <numeric> <optional> <set> <span> <string> <thread> <unordered_map> <vector>)
set(widget_headers <QApplication> <QCheckBox> <QComboBox> <QHeaderView> <QLabel> <QLineEdit> <QMouseEvent> <QPainter>
    <QPushButton> <QSplitter> <QTextBrowser> <QTreeView>)

# Precompiles library headers in a target of their own, so that those who reuse them wait for nothing else.
function(add_precompiled name)
    cmake_parse_arguments(PARSE_ARGV 1 "" "" "" "HEADERS;LIBRARIES")
    file(CONFIGURE OUTPUT ${name}.cpp CONTENT "")
    add_library(${name} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
    target_link_libraries(${name} PRIVATE fmt::fmt ${_LIBRARIES})
    target_precompile_headers(${name} PRIVATE ${standard_headers} ${_HEADERS})
endfunction()

# Clang refuses them to a target that differs in whether it is optimised, or in its symbols' visibility.
function(use_precompiled name)
    foreach(target ${ARGN})
        target_precompile_headers(${target} REUSE_FROM ${name})
        target_compile_options(${target} PRIVATE -fPIC)  # a program would get -fPIE, which is refused too
    endforeach()
endfunction()
