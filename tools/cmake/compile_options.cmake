# Sets the language standard and warnings of `target`. They do not propagate to consumers.
function(gpuprobe_set_compile_options target)
    set_target_properties(${target} PROPERTIES
        CXX_STANDARD 23 CXX_STANDARD_REQUIRED ON CXX_EXTENSIONS OFF C_STANDARD 23
        COMPILE_WARNING_AS_ERROR ${GPUPROBE_WERROR})
    if(MSVC)
        target_compile_options(${target} PRIVATE /W4 /utf-8 /permissive- /Zc:preprocessor /bigobj)
    else()
        target_compile_options(${target} PRIVATE
            -Wall -Wextra -Wpedantic -Wshadow -Wconversion -ffunction-sections -fdata-sections)
    endif()
    if(WIN32)
        target_compile_definitions(${target} PRIVATE NOMINMAX WIN32_LEAN_AND_MEAN _CRT_SECURE_NO_WARNINGS)
    endif()
endfunction()

# Makes `target` independent of the compiler's run-time libraries, which also shortens its start-up.
function(gpuprobe_link_runtime_statically target)
    if(MINGW)
        target_link_options(${target} PRIVATE -static LINKER:--gc-sections)
    elseif(NOT MSVC AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
        target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc LINKER:--gc-sections LINKER:--exclude-libs,ALL)
    endif()
endfunction()

# Exports only the public API from the shared library `target`. Hidden visibility alone exports standard templates too.
function(gpuprobe_limit_exports target)
    if(NOT WIN32)
        set(version_script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
        target_link_options(${target} PRIVATE LINKER:--version-script=${version_script} LINKER:--gc-sections)
        set_target_properties(${target} PROPERTIES LINK_DEPENDS ${version_script})
    endif()
endfunction()
