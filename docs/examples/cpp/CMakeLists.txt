cmake_minimum_required(VERSION 4.4)
project(choose_path LANGUAGES CXX)

find_package(gpuprobe 1 REQUIRED)

add_executable(choose_path main.cpp)
target_link_libraries(choose_path PRIVATE gpuprobe::gpuprobe)
install(TARGETS choose_path)
gpuprobe_deploy(choose_path)
