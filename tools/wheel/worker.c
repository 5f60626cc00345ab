/* The worker of the Python package. It shares the package's library, so that the wheel holds no further copy of it. */
#include <gpuprobe/gpuprobe.h>

int main(int argc, char** argv) {
    gpuprobe_worker_main(argc, argv);
    return GPUPROBE_BAD_INPUT;
}
