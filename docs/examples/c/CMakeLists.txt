cmake_minimum_required(VERSION 4.4)
project(check_in_c LANGUAGES C)

find_package(gpuprobe 1 REQUIRED)

add_executable(main main.c)
target_link_libraries(main PRIVATE gpuprobe::gpuprobe)
