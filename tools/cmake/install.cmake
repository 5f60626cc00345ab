include(CMakePackageConfigHelpers)
set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/gpuprobe)

install(TARGETS gpuprobe gpuprobe_cli EXPORT gpuprobe-targets FILE_SET HEADERS)
install(EXPORT gpuprobe-targets NAMESPACE gpuprobe:: DESTINATION ${package_directory})

set(consumer_libraries "")
set(consumer_runtime "")
set(pc_libraries "")
set(pc_flags -DGPUPROBE_SHARED)
if(NOT BUILD_SHARED_LIBS)
    foreach(file IN LISTS GPUPROBE_LINK_LIBRARIES)
        cmake_path(GET file STEM name)
        string(REGEX REPLACE "^lib" "" name ${name})
        list(APPEND consumer_libraries ${name})
    endforeach()
    # A C-only project does not link the C++ runtime implicitly.
    if(NOT MSVC)
        set(consumer_runtime "$<$<LINK_LANGUAGE:C>:stdc++> m")
    endif()
    set(pc_libraries ${consumer_libraries} ${GPUPROBE_SYSTEM_LIBRARIES} stdc++ m)
    list(TRANSFORM pc_libraries PREPEND -l)
    list(JOIN pc_libraries " " pc_libraries)
    set(pc_flags "")
endif()

configure_package_config_file(${CMAKE_CURRENT_LIST_DIR}/gpuprobe-config.cmake.in package/gpuprobe-config.cmake
                              INSTALL_DESTINATION ${package_directory} PATH_VARS CMAKE_INSTALL_BINDIR)
write_basic_package_version_file(package/gpuprobe-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/package/gpuprobe-config.cmake
              ${PROJECT_BINARY_DIR}/package/gpuprobe-config-version.cmake
              ${CMAKE_CURRENT_LIST_DIR}/gpuprobe-functions.cmake
        DESTINATION ${package_directory})

cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
           OUTPUT_VARIABLE pc_to_prefix)
configure_file(${CMAKE_CURRENT_LIST_DIR}/gpuprobe.pc.in package/gpuprobe.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/package/gpuprobe.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

install(FILES README.md CHANGELOG.md LICENSE TYPE DOC)
if(PROJECT_IS_TOP_LEVEL AND CMAKE_FIND_ROOT_PATH)
    install(FILES ${CMAKE_FIND_ROOT_PATH}/THIRD_PARTY_NOTICES.txt TYPE DOC OPTIONAL)
endif()
install(DIRECTORY docs TYPE DOC USE_SOURCE_PERMISSIONS)

if(NOT CMAKE_CROSSCOMPILING AND NOT WIN32)
    set(man_page ${PROJECT_BINARY_DIR}/package/gpuprobe.1)
    set(completion ${PROJECT_BINARY_DIR}/package/gpuprobe.bash)
    add_custom_command(OUTPUT ${man_page} ${completion}
                       COMMAND gpuprobe_cli generate man > ${man_page}
                       COMMAND gpuprobe_cli generate bash > ${completion}
                       DEPENDS gpuprobe_cli)
    add_custom_target(gpuprobe_manual ALL DEPENDS ${man_page} ${completion})
    install(FILES ${man_page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
    install(FILES ${completion} DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME gpuprobe)
endif()

if(PROJECT_IS_TOP_LEVEL)
    if(WIN32)
        set(CPACK_GENERATOR ZIP)
    elseif(CMAKE_CROSSCOMPILING)
        set(CPACK_GENERATOR TGZ)
    else()
        set(CPACK_GENERATOR TGZ DEB)
    endif()
    string(TOLOWER ${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR} CPACK_SYSTEM_NAME)
    set(CPACK_STRIP_FILES ON)
    set(CPACK_PACKAGE_CONTACT "The gpuprobe project")
    set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
    set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
    set(CPACK_DEBIAN_PACKAGE_SECTION utils)
    set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
    if(NOT GPUPROBE_archive_LIBRARY MATCHES "\\.a$")
        set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libarchive13, libisal2, liblz4-1, libzstd1")
    endif()
    set(CPACK_DEBIAN_PACKAGE_SUGGESTS ocl-icd-libopencl1)
    include(CPack)
endif()
