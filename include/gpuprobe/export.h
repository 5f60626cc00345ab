#ifndef GPUPROBE_EXPORT_H
#define GPUPROBE_EXPORT_H

/* GPUPROBE_API marks what a shared build exports. The CMake and pkg-config files define GPUPROBE_SHARED. */
#ifndef GPUPROBE_SHARED
#define GPUPROBE_API
#elif defined(_WIN32) && defined(GPUPROBE_BUILDING)
#define GPUPROBE_API __declspec(dllexport)
#elif defined(_WIN32) && !defined(GPUPROBE_BUILDING)
#define GPUPROBE_API __declspec(dllimport)
#else
#define GPUPROBE_API __attribute__((visibility("default")))
#endif

#endif
