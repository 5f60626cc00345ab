#ifndef GPUPROBE_H
#define GPUPROBE_H

/* The C API. Strings are UTF-8. Every call is thread-safe and prints nothing. */
#include <gpuprobe/export.h>

#include <stddef.h> /* NOLINT(modernize-deprecated-headers) */
#include <stdint.h> /* NOLINT(modernize-deprecated-headers) */

#ifdef __cplusplus
extern "C" {
#endif

/* The command line's exit codes. */
#define GPUPROBE_SUPPORTED 0 /* Also: a report or an inspection succeeded. */
#define GPUPROBE_UNSUPPORTED 1
#define GPUPROBE_BAD_INPUT 2
#define GPUPROBE_UNKNOWN 3
#define GPUPROBE_BROKEN 4

/* Owns every string that is read from it. A null result (out of memory) has the status GPUPROBE_BAD_INPUT. */
typedef struct gpuprobe_result gpuprobe_result; /* NOLINT(modernize-use-using, readability-identifier-naming) */

/* `options` holds alternating names and values, then NULL: {"require", "cc >= 7.0", "api", "cuda", NULL}.
   The names are the command line's long options, and a flag takes "true". `options` may be NULL. */
GPUPROBE_API gpuprobe_result* gpuprobe_check(const char* const* options);
GPUPROBE_API gpuprobe_result* gpuprobe_probe(const char* const* options);
/* `files` ends with NULL. */
GPUPROBE_API gpuprobe_result* gpuprobe_inspect(const char* const* files);
GPUPROBE_API void gpuprobe_free(gpuprobe_result* result);

GPUPROBE_API int gpuprobe_status(const gpuprobe_result* result);
/* Human-readable: the verdict with its reasons, the report, the inspection, or the input error. */
GPUPROBE_API const char* gpuprobe_text(const gpuprobe_result* result);
/* The same as one JSON document; bad input gives {"schema": 1, "error": "..."}. */
GPUPROBE_API const char* gpuprobe_json(const gpuprobe_result* result);
/* The selected path (in a fleet: on every machine), or "". */
GPUPROBE_API const char* gpuprobe_path(const gpuprobe_result* result);
/* The devices that passed, best first. */
GPUPROBE_API size_t gpuprobe_device_count(const gpuprobe_result* result);
/* `field` is "id", "api", "pci", "name", "platform", "index", "driver_id", "partition_index" or "path".
   NULL if there is no such device or field. */
GPUPROBE_API const char* gpuprobe_device(const gpuprobe_result* result, size_t index, const char* field);

/* For an end user: the device's name, one cause and one action. After bad input, the error. */
GPUPROBE_API const char* gpuprobe_get_user_message(const gpuprobe_result* result);

/* `field` of a verdict is "status" (as a word), "machine", "cache_age" (seconds, or ""), "summary" (the default text of
   the command line), "junit" or "prometheus". NULL if there is no such field. */
GPUPROBE_API const char* gpuprobe_get_field(const gpuprobe_result* result, const char* field);

/* The lists of a verdict. As in gpuprobe_device, an unknown index or field gives NULL.
   A fleet has one reason or warning for each group of machines, and no devices, features or programs. */
GPUPROBE_API size_t gpuprobe_get_reason_count(const gpuprobe_result* result);
/* `field` is "code", "status", "path", "device", "device_name", "package", "requirement", "found", "remedy", "message",
   "fact", "minimum", "evidence", "source", "scope", "retry" ("true" or "false") or "machine_count". */
GPUPROBE_API const char* gpuprobe_get_reason(const gpuprobe_result* result, size_t index, const char* field);
GPUPROBE_API size_t gpuprobe_get_warning_count(const gpuprobe_result* result);
GPUPROBE_API const char* gpuprobe_get_warning(const gpuprobe_result* result, size_t index, const char* field);
GPUPROBE_API size_t gpuprobe_get_assumption_count(const gpuprobe_result* result);
GPUPROBE_API const char* gpuprobe_get_assumption(const gpuprobe_result* result, size_t index);
GPUPROBE_API size_t gpuprobe_get_package_count(const gpuprobe_result* result);
/* `field` is "name", "version" or "status". */
GPUPROBE_API const char* gpuprobe_get_package(const gpuprobe_result* result, size_t index, const char* field);
GPUPROBE_API size_t gpuprobe_get_feature_count(const gpuprobe_result* result);
/* `field` is "name", "device" or "status"; or another field of the reason why the feature is not supported. */
GPUPROBE_API const char* gpuprobe_get_feature(const gpuprobe_result* result, size_t index, const char* field);
/* 1 if the feature is supported on the device with that id (NULL: the best device), else 0. */
GPUPROBE_API int gpuprobe_has_feature(const gpuprobe_result* result, const char* name, const char* device);
/* With the option "per-device": every physical device, also those without a path. */
GPUPROBE_API size_t gpuprobe_get_device_path_count(const gpuprobe_result* result);
/* `field` is "status", or a field of gpuprobe_device. */
GPUPROBE_API const char* gpuprobe_get_device_path(const gpuprobe_result* result, size_t index, const char* field);
/* With the option "keep-programs": the binary that was built from `kernel` for the device with that id (NULL: the best
   device). It sets `*size`, and returns NULL if there is none, or if different programs have that name. */
GPUPROBE_API const unsigned char* gpuprobe_get_program(const gpuprobe_result* result, const char* kernel,
                                                       const char* device, size_t* size);

GPUPROBE_API size_t gpuprobe_get_program_count(const gpuprobe_result* result);
/* `field` is "kernel", "device" or "options". */
GPUPROBE_API const char* gpuprobe_get_program_field(const gpuprobe_result* result, size_t index, const char* field);
/* Sets `*size`. */
GPUPROBE_API const unsigned char* gpuprobe_get_program_bytes(const gpuprobe_result* result, size_t index, size_t* size);

/* The machines of a fleet; 0 for the verdict of one machine. */
GPUPROBE_API size_t gpuprobe_get_machine_count(const gpuprobe_result* result);
/* A new result, for gpuprobe_free; NULL if there is no such machine. */
GPUPROBE_API gpuprobe_result* gpuprobe_get_machine(const gpuprobe_result* result, size_t index);
/* The statuses that the machines have. */
GPUPROBE_API size_t gpuprobe_get_status_group_count(const gpuprobe_result* result);
/* `field` is "status" or "machine_count". */
GPUPROBE_API const char* gpuprobe_get_status_group(const gpuprobe_result* result, size_t index, const char* field);

/* A check, probe or inspection that runs on a background thread. */
/* NOLINTNEXTLINE(modernize-use-using, readability-identifier-naming) */
typedef struct gpuprobe_async_check gpuprobe_async_check;
/* It is called from library threads, one call at a time. `total` is 0 if it is not known. */
/* NOLINTNEXTLINE(modernize-use-using, readability-identifier-naming) */
typedef void (*gpuprobe_progress_callback)(void* user_data, const char* operation, int64_t completed, int64_t total);

/* These copy `options` and the environment, and return immediately. `progress` may be NULL. Bad input is reported by
   the result, and includes a second value for an option that takes one. */
GPUPROBE_API gpuprobe_async_check* gpuprobe_check_async(const char* const* options, gpuprobe_progress_callback progress,
                                                        void* user_data);
GPUPROBE_API gpuprobe_async_check* gpuprobe_probe_async(const char* const* options, gpuprobe_progress_callback progress,
                                                        void* user_data);
/* The options are "input", once for each file, and "list" or "since". With "since", the result is a verdict whose
   reasons are the losses. */
GPUPROBE_API gpuprobe_async_check* gpuprobe_inspect_async(const char* const* options,
                                                          gpuprobe_progress_callback progress, void* user_data);
/* 1 if the check has finished within the timeout, else 0. */
GPUPROBE_API int gpuprobe_wait_for(const gpuprobe_async_check* check, int64_t milliseconds);
/* Waits for the check. Each call returns a new result, for gpuprobe_free. */
GPUPROBE_API gpuprobe_result* gpuprobe_get_verdict(const gpuprobe_async_check* check);
/* Ends the workers. Unless the check had finished, its verdict is unknown, with the code "check.cancelled". */
GPUPROBE_API void gpuprobe_cancel(gpuprobe_async_check* check);
/* As gpuprobe_cancel, but returns without waiting for the check to end. */
GPUPROBE_API void gpuprobe_request_cancel(gpuprobe_async_check* check);
/* Cancels the check first. The progress callback may call gpuprobe_cancel, but not this or a function that waits. */
GPUPROBE_API void gpuprobe_free_check(gpuprobe_async_check* check);

GPUPROBE_API const char* gpuprobe_version(void); /* NOLINT(modernize-redundant-void-arg) */
/* Call this first in main, so that the program can run as its own worker. In a worker it does not return. */
GPUPROBE_API void gpuprobe_worker_main(int argc, char** argv);

#ifdef __cplusplus
}
#endif

#endif
