cmake_minimum_required(VERSION 4.4)
project(kernels LANGUAGES CXX CUDA)

find_package(gpuprobe 1 REQUIRED)

add_library(kernels SHARED kernels.cu)

enable_testing()
gpuprobe_add_gate(kernels ON "cc>=turing,driver>=580" JUNIT gpu-coverage.xml)
