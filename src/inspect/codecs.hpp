#pragma once

// The decompression libraries. Unless a binary links one statically, it is loaded on first use, so that a program that
// only checks a machine loads none of them.
#include <lz4.h>
#include <zstd.h>

#if GPUPROBE_HAS_LIBARCHIVE
#include <archive.h>
#include <archive_entry.h>
#endif
#if GPUPROBE_HAS_ISAL
#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>
#endif

// clang-format off
#define GPUPROBE_ZSTD_FUNCTIONS(X) \
    X(ZSTD_createDCtx) X(ZSTD_DCtx_setParameter) X(ZSTD_decompressStream) X(ZSTD_dParam_getBounds) X(ZSTD_freeDCtx) \
    X(ZSTD_getErrorName) X(ZSTD_isError)
#define GPUPROBE_LZ4_FUNCTIONS(X) X(LZ4_compressBound) X(LZ4_decompress_safe_partial)
#define GPUPROBE_ISAL_FUNCTIONS(X) X(crc32_gzip_refl) X(isal_inflate) X(isal_inflate_init)
#define GPUPROBE_ARCHIVE_FUNCTIONS(X) \
    X(archive_entry_filetype) X(archive_entry_gid) X(archive_entry_hardlink) X(archive_entry_pathname) \
    X(archive_entry_pathname_utf8) X(archive_entry_perm) X(archive_entry_size) X(archive_entry_sparse_count) \
    X(archive_entry_symlink) X(archive_entry_uid) X(archive_error_string) X(archive_filter_bytes) \
    X(archive_filter_count) X(archive_format) X(archive_read_data) X(archive_read_free) \
    X(archive_read_header_position) X(archive_read_new) X(archive_read_next_header) X(archive_read_open) \
    X(archive_read_set_seek_callback) X(archive_read_support_filter_bzip2) X(archive_read_support_filter_gzip) \
    X(archive_read_support_filter_lz4) X(archive_read_support_filter_xz) X(archive_read_support_filter_zstd) \
    X(archive_read_support_format_empty) X(archive_read_support_format_raw) X(archive_read_support_format_tar) \
    X(archive_read_support_format_zip_seekable) X(archive_set_error) X(archive_read_set_options) \
    X(archive_entry_hardlink_utf8) X(archive_entry_symlink_utf8)
// clang-format on
#define GPUPROBE_DECLARE_FUNCTION(name) decltype(&::name) name = nullptr; // NOLINT(bugprone-macro-parentheses)

namespace gpuprobe::inspection {

struct ZstdFunctions {
    GPUPROBE_ZSTD_FUNCTIONS(GPUPROBE_DECLARE_FUNCTION)
};
/// Throws if the library cannot be loaded, as do `get_lz4` and `get_libarchive`.
const ZstdFunctions& get_zstd();

struct Lz4Functions {
    GPUPROBE_LZ4_FUNCTIONS(GPUPROBE_DECLARE_FUNCTION)
};
const Lz4Functions& get_lz4();

#if GPUPROBE_HAS_LIBARCHIVE
struct LibarchiveFunctions {
    GPUPROBE_ARCHIVE_FUNCTIONS(GPUPROBE_DECLARE_FUNCTION)
};
const LibarchiveFunctions& get_libarchive();
#endif

#if GPUPROBE_HAS_ISAL
struct IsalFunctions {
    GPUPROBE_ISAL_FUNCTIONS(GPUPROBE_DECLARE_FUNCTION)
};
/// Null if the library cannot be loaded.
const IsalFunctions* find_isal();
#endif

} // namespace gpuprobe::inspection
