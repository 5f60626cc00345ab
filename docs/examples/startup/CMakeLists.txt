cmake_minimum_required(VERSION 4.4)
project(startup LANGUAGES C CXX)

find_package(gpuprobe 1 REQUIRED)

foreach(language cpp c)
    add_executable(startup_${language} main.${language})
    target_link_libraries(startup_${language} PRIVATE gpuprobe::gpuprobe)
    if(WIN32)
        gpuprobe_deploy(startup_${language}) # For gpuprobe.dll.
    endif()
endforeach()
