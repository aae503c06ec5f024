include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(resources ${PROJECT_SOURCE_DIR}/resources)
set(share ${CMAKE_INSTALL_DATADIR})

add_custom_command(
    OUTPUT etscope.1
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/make-man etscope.1 ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:etscope>
    DEPENDS etscope make-man
    VERBATIM)
add_custom_target(etscope_man ALL DEPENDS etscope.1)

# What the .deb and the archive hold. etscope finds etscope-gui beside itself, and the sample in ../share.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME programs)
install(TARGETS etscope etscope-gui)
cmake_path(SET samples NORMALIZE ${CMAKE_INSTALL_BINDIR}/../share/etscope)
install(DIRECTORY ${resources}/sample DESTINATION ${samples} PATTERN __pycache__ EXCLUDE)
# The runners go as they are, since their files are sent to devices.
cmake_path(SET runners NORMALIZE ${CMAKE_INSTALL_BINDIR}/../lib/etscope)
install(DIRECTORY ${PROJECT_BINARY_DIR}/lib/etscope/runners DESTINATION ${runners} USE_SOURCE_PERMISSIONS OPTIONAL)
install(FILES ${resources}/etscope.svg DESTINATION ${share}/icons/hicolor/scalable/apps)
install(FILES ${resources}/etscope.desktop DESTINATION ${share}/applications)
install(FILES ${resources}/etscope.xml DESTINATION ${share}/mime/packages)
install(FILES ${resources}/org.example.etscope.metainfo.xml DESTINATION ${share}/metainfo)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/etscope.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES completion/etscope.bash DESTINATION ${share}/bash-completion/completions RENAME etscope)
install(FILES completion/etscope.zsh DESTINATION ${share}/zsh/site-functions RENAME _etscope)
install(FILES ${PROJECT_SOURCE_DIR}/README.md TYPE DOC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs TYPE DOC FILES_MATCHING PATTERN *.md PATTERN *.png)

# The CMake package.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME library)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/etscope)
install(TARGETS etscope_api EXPORT etscope FILE_SET HEADERS INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT etscope NAMESPACE etscope:: FILE etscopeConfig.cmake DESTINATION ${package})
write_basic_package_version_file(etscopeConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/etscopeConfigVersion.cmake DESTINATION ${package})

if(BUILD_TESTING)
    add_subdirectory(${PROJECT_SOURCE_DIR}/tests/package tests)
endif()
