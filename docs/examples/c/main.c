/* cc main.c $(pkg-config --cflags --libs gpuprobe) */
#include <gpuprobe/gpuprobe.h>

#include <stdio.h>

int main(int argc, char** argv) {
    gpuprobe_worker_main(argc, argv);

    const char* const options[] = {"require", "probe.int64", "type", "any", NULL};
    gpuprobe_result* verdict = gpuprobe_check(options);
    const int status = gpuprobe_status(verdict);
    if (status == GPUPROBE_SUPPORTED)
        printf("path %s on %s\n", gpuprobe_path(verdict), gpuprobe_device(verdict, 0, "name"));
    else
        (void)fputs(gpuprobe_text(verdict), stderr);
    gpuprobe_free(verdict);
    return status;
}
