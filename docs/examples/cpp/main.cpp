#include <gpuprobe/gpuprobe.hpp>

#include <iostream>

int main() try {
    gpuprobe::Path fast;
    fast.name = "cuda";
    fast.require = {"cc >= 7.0 and probe.atomics64"};

    gpuprobe::Path portable;
    portable.name = "opencl";
    portable.api = gpuprobe::Api::opencl;
    portable.type = gpuprobe::DeviceType::any;
    portable.require = {"probe.int64"};

    const gpuprobe::Verdict verdict = gpuprobe::check(gpuprobe::Requirements({fast, portable}));
    if (!verdict) {
        std::cerr << verdict.explain();
        return gpuprobe::exit_code(verdict.status());
    }
    std::cout << "path " << verdict.path() << " on " << verdict.devices().front().name << '\n';
    return 0;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
}
