/* Checks this machine, or inspects the files in its arguments. It prints the result, and then its memory map. */
#include <gpuprobe/gpuprobe.h>

#include <stdio.h>

int main(int argc, char** argv) {
    const char* const options[] = {"require", "probe.launch", NULL};
    gpuprobe_result* result = argc > 1 ? gpuprobe_inspect((const char* const*)argv + 1) : gpuprobe_check(options);
    printf("status %d\n%s", gpuprobe_status(result), gpuprobe_text(result));
    gpuprobe_free(result);
    FILE* maps = fopen("/proc/self/maps", "r");
    if (maps == NULL)
        return 1;
    for (int character = 0; (character = getc(maps)) != EOF;)
        putchar(character);
    return fclose(maps);
}
