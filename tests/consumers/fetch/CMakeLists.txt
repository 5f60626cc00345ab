cmake_minimum_required(VERSION 4.4)
project(fetch LANGUAGES CXX)

include(FetchContent)
FetchContent_Declare(gpuprobe GIT_REPOSITORY ${REPOSITORY} GIT_TAG main)
FetchContent_MakeAvailable(gpuprobe)

add_executable(choose_path ../../../docs/examples/cpp/main.cpp)
target_link_libraries(choose_path PRIVATE gpuprobe::gpuprobe)
install(TARGETS choose_path)
gpuprobe_deploy(choose_path)
