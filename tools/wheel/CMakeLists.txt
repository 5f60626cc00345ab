# The component `python` is the native part of a wheel: the package's library and worker, and the command.

# Unlike the target gpuprobe, this has no symbolic links, which a wheel cannot hold, and its own C++ run-time library,
# because an interpreter can have loaded an older one.
add_library(gpuprobe_python_library SHARED)
target_link_libraries(gpuprobe_python_library PRIVATE gpuprobe_objects gpuprobe_library_codecs)
gpuprobe_link_runtime_statically(gpuprobe_python_library)
gpuprobe_limit_exports(gpuprobe_python_library)
set_target_properties(gpuprobe_python_library PROPERTIES OUTPUT_NAME gpuprobe)
if(WIN32)
    set_target_properties(gpuprobe_python_library PROPERTIES PREFIX "")
endif()

add_executable(gpuprobe_python_worker worker.c)
gpuprobe_set_compile_options(gpuprobe_python_worker)
target_include_directories(gpuprobe_python_worker PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(gpuprobe_python_worker PRIVATE gpuprobe_python_library)
set_target_properties(gpuprobe_python_worker PROPERTIES OUTPUT_NAME gpuprobe-worker INSTALL_RPATH $ORIGIN)

set(scripts_directory scripts)
if(SKBUILD)
    set(scripts_directory ${SKBUILD_SCRIPTS_DIR})
endif()
set(component COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS gpuprobe_cli DESTINATION ${scripts_directory} ${component})
install(TARGETS gpuprobe_python_library gpuprobe_python_worker
        RUNTIME DESTINATION gpuprobe ${component} LIBRARY DESTINATION gpuprobe ${component})
