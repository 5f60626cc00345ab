if(WIN32)
    set(platform_directory platform/windows)
else()
    set(platform_directory platform/posix)
endif()

# The library, the CLI and the tests all link these objects, so the CLI is self-contained in a shared build too.
add_library(gpuprobe_objects OBJECT)
gpuprobe_set_compile_options(gpuprobe_objects)
file(GLOB implementations CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} backend/* inspect/*)
list(FILTER implementations EXCLUDE REGEX "\\.")
foreach(directory support model platform ${platform_directory} nvidia backend inspect ${implementations} loader
                  requirements requirements/packages evaluate runner worker format tool_output fleet api)
    file(GLOB sources CONFIGURE_DEPENDS ${directory}/*.cpp)
    list(FILTER sources EXCLUDE REGEX "/inspect/codecs\\.cpp$")
    string(MAKE_C_IDENTIFIER ${directory} group)
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
    target_sources(gpuprobe_objects PRIVATE ${sources})
endforeach()
set_target_properties(gpuprobe_objects PROPERTIES UNITY_BUILD_MODE GROUP)
# These instantiate third-party code, which is slow to compile and must precede its uses.
set_source_files_properties(requirements/toml_table.cpp backend/protocol.cpp support/fmt_implementation.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# In a larger translation unit, GCC reaches its inlining limit before the JSON lexer, which a fleet spends most time in.
set_source_files_properties(format/report_reader.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

file(GLOB_RECURSE embedded_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/kernels/* *.toml)
list(FILTER embedded_files EXCLUDE REGEX "\\.comp$")
include(${PROJECT_SOURCE_DIR}/tools/cmake/shaders.cmake)
gpuprobe_compile_shaders(compiled_files)
file(GLOB_RECURSE hashed_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} *.cpp *.hpp)
set(inputs ${embedded_files} ${hashed_files} tools/cmake/embed.cmake)
list(TRANSFORM inputs PREPEND ${PROJECT_SOURCE_DIR}/)
add_custom_command(
    OUTPUT embedded.cpp
    COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} "-DEMBEDDED_FILES=${embedded_files}"
            "-DCOMPILED_FILES=${compiled_files}" "-DHASHED_FILES=${hashed_files}"
            -DVERSION=${PROJECT_VERSION} -DOUTPUT=${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp
            -P ${PROJECT_SOURCE_DIR}/tools/cmake/embed.cmake
    DEPENDS ${inputs} ${compiled_files}
    VERBATIM)
target_sources(gpuprobe_objects PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
if(GPUPROBE_BUNDLED_SOURCES)
    gpuprobe_add_bundled_sources(gpuprobe_objects)
endif()

cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_BINDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR} OUTPUT_VARIABLE relative_bindir)
target_include_directories(gpuprobe_objects PUBLIC ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(gpuprobe_objects SYSTEM PUBLIC ${GPUPROBE_INCLUDE_DIRECTORIES})
# nlohmann-json gets a private namespace, so that a program can link the static library and its own version.
target_compile_definitions(gpuprobe_objects
    PUBLIC GPUPROBE_BUILDING $<$<BOOL:${BUILD_SHARED_LIBS}>:GPUPROBE_SHARED> nlohmann=gpuprobe_nlohmann
           GPUPROBE_HAS_LIBARCHIVE=$<BOOL:${GPUPROBE_archive_FOUND}> TOML_HEADER_ONLY=0 TOML_ENABLE_FORMATTERS=0
           CL_TARGET_OPENCL_VERSION=300 CL_USE_DEPRECATED_OPENCL_1_1_APIS CL_USE_DEPRECATED_OPENCL_1_2_APIS
           GPUPROBE_HAS_ISAL=$<BOOL:${GPUPROBE_isal_FOUND}>
    PRIVATE GPUPROBE_LIB_TO_BIN="${relative_bindir}"
            # A wheel's install prefix is a temporary directory.
            GPUPROBE_INSTALL_BIN="$<$<NOT:$<BOOL:${SKBUILD}>>:${CMAKE_INSTALL_FULL_BINDIR}>")

# Executables link statically where possible, so that they are self-contained. The library does so only if it has to.
gpuprobe_add_codecs(gpuprobe_executable_codecs ${GPUPROBE_STATIC_LIBARCHIVE})
if(GPUPROBE_archive_LIBRARY MATCHES "/libarchive\\.a$")
    gpuprobe_add_codecs(gpuprobe_library_codecs ${GPUPROBE_STATIC_LIBARCHIVE})
    target_compile_definitions(gpuprobe_objects PUBLIC $<$<BOOL:${WIN32}>:LIBARCHIVE_STATIC>)
else()
    gpuprobe_add_codecs(gpuprobe_library_codecs)
endif()
set(GPUPROBE_LINK_LIBRARIES ${gpuprobe_library_codecs_LIBRARIES})
set(GPUPROBE_LINK_LIBRARIES ${GPUPROBE_LINK_LIBRARIES} PARENT_SCOPE)

add_library(gpuprobe $<TARGET_OBJECTS:gpuprobe_objects> $<TARGET_OBJECTS:gpuprobe_library_codecs>)
add_library(gpuprobe::gpuprobe ALIAS gpuprobe)
file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/gpuprobe/*)
target_sources(gpuprobe PUBLIC FILE_SET HEADERS BASE_DIRS ${PROJECT_SOURCE_DIR}/include FILES ${headers})
target_compile_features(gpuprobe INTERFACE cxx_std_17)
target_compile_definitions(gpuprobe INTERFACE $<$<BOOL:${BUILD_SHARED_LIBS}>:GPUPROBE_SHARED>)
# An installed static library gets these from the package's config file, which calls find_library for each.
target_link_libraries(gpuprobe PRIVATE "$<BUILD_INTERFACE:${GPUPROBE_LINK_LIBRARIES}>" ${GPUPROBE_SYSTEM_LIBRARIES})
set_target_properties(gpuprobe PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
    ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
if(BUILD_SHARED_LIBS)
    gpuprobe_limit_exports(gpuprobe)
endif()
if(BUILD_SHARED_LIBS AND MINGW)
    # The names that MSVC expects. MinGW's linker accepts them too.
    set_target_properties(gpuprobe PROPERTIES PREFIX "" IMPORT_PREFIX "" IMPORT_SUFFIX .lib)
endif()
