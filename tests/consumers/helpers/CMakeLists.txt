cmake_minimum_required(VERSION 4.4)
project(helpers LANGUAGES CXX)

find_package(gpuprobe 1 REQUIRED)

add_executable(open_opencl open_opencl.cpp)
target_compile_definitions(open_opencl PRIVATE CL_TARGET_OPENCL_VERSION=120)
target_link_libraries(open_opencl PRIVATE gpuprobe::gpuprobe OpenCL)
