"""Takes the arguments of api_timer. Prints the median milliseconds of that call from Python, and its status."""

import statistics
import sys
import timeit

import gpuprobe


def call_api(command: str, options: dict[str, str]) -> int:
    if command == "check":
        return gpuprobe.check(**options).exit_code
    if command == "probe":
        gpuprobe.probe(**options)
    else:
        gpuprobe.inspect(options["input"])
    return 0


def main() -> None:
    run_count, command, *arguments = sys.argv[1:]
    options = dict(zip(arguments[::2], arguments[1::2], strict=True))
    status = call_api(command, options)
    seconds = timeit.repeat(lambda: call_api(command, options), number=1, repeat=int(run_count))
    print(statistics.median(seconds) * 1000, status)


if __name__ == "__main__":
    main()
