#include "nvidia/product_drivers.hpp"

#include "nvidia/tables.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace gpuprobe {
namespace {

// Each line is "CHIP BRANCH | RELEASES | NAME, NAME=GIB", with the names of products.cpp. A size selects a later
// variant.
//
// The PCI IDs of each release: debian/nv-readme.ids in the history of Debian's nvidia-graphics-drivers, and from R515
// README.md and g_nv_name_released.h at each tag of github.com/NVIDIA/open-gpu-kernel-modules, up to 595.45.04.
// The chip of each ID: pci.ids (github.com/pciutils/pciids). GB10's release is from nvidia-smi in public reports.
// A product that no list has, such as the Tesla T10, has the branch after the last new product of its `cc`.
constexpr std::string_view product_driver_table = R"(
0 | 367.27 | GeForce GTX 1070, GeForce GTX 1080
0 | 367.44 | GeForce GTX 1060, TITAN X (Pascal)
0 | 367.57 375 | Quadro P5000, Quadro P6000, Tesla P40
0 | 375.20 | GeForce GTX 1050, GeForce GTX 1050 Ti, Quadro M620, Tesla P100, Tesla P4
0 | 375.39 | Quadro GP100, Quadro M1200, Quadro M2200, Quadro P1000, Quadro P2000, Quadro P400, Quadro P4000
0 | 375.39 | Quadro P600
0 | 375.66 | Quadro P3000
0 | 375.66 381 | GeForce GTX 1080 Ti, Quadro M520, TITAN Xp
0 | 384 | GeForce MX150, P106-100
384 | 384 | GeForce GT 1030
0 | 384.59 | P104-100
0 | 384.69 | Tesla P6
0 | 384.90 | Quadro P5200
0 | 384.98 387.22 | P104-101, P106-090, Tesla V100
0 | 384.111 390 | GeForce MX110, GeForce MX130
384 | 384.111 390 | Quadro P500
0 | 390 | GeForce GTX 1070 Ti, TITAN V
0 | 390.25 | GeForce GTX 1060=5, Quadro P620
0 | 390.48 396.24 | Quadro GV100, TITAN V JHH Special Edition, Tesla V100=32
0 | 390.59 | Quadro P3200, Quadro P4200
0 | 390.67 410 | GeForce GTX 1050=3
0 | 410.66 | GeForce RTX 2070, Quadro RTX 5000, Quadro RTX 6000, Quadro RTX 8000
0 | 410.78 | Quadro RTX 4000
0 | 410.78 415.18 | Tesla T4
0 | 415.25 | TITAN RTX
0 | 415.27 | GeForce RTX 2060
418 | 418.43 | GeForce GTX 1660 Ti
0 | 418.56 | GeForce MX250
384 | 418.56 | GeForce MX230
418 | 418.56 | GeForce GTX 1660
0 | 418.74 | GeForce GTX 1650
0 | 418.74 430.14 | Quadro P2200
0 | 418.87 430.26 | Quadro RTX 3000
384 | 418.87 430.26 | Quadro P520
418 | 418.87 430.26 | Quadro T1000, Quadro T2000
0 | 430.34 | GeForce RTX 2060 SUPER, GeForce RTX 2070 SUPER
0 | 430.40 | GeForce RTX 2080 SUPER
0 | 440 | Tesla V100S
418 | 440.31 | GeForce GTX 1660 SUPER
418 | 440.44 | GeForce GTX 1650 SUPER
0 | 440.59 | Matrox D-Series D1450, Matrox D-Series D1480, Tesla PG500-216, Tesla PG503-216
0 | 440.64 | GeForce MX350
384 | 440.64 | GeForce MX330
0 | 440.82 | Matrox D-Series D2450, Matrox D-Series D2480
418 | 440.95 | GeForce GTX 1650 Ti
0 | 450 | CMP 100-210
418 | 450.80 | GeForce MX450, T1000
0 | 450.102 455.28 | A100=80, PG509-210
418 | 450.102 460.32 | T500
0 | 455.38 | GeForce RTX 3070
0 | 460 | GeForce RTX 3060 Ti, RTX A6000
0 | 460.32 | A40
0 | 460.39 | GeForce RTX 3060 Laptop GPU, GeForce RTX 3070 Laptop GPU, GeForce RTX 3080 Laptop GPU
384 | 460.39 | GeForce GT 1010
0 | 460.56 | CMP 40HX, GeForce RTX 3060
418 | 460.56 | CMP 30HX
0 | 460.73 | A10, A10G, A30, PG506-232, RTX A4000, RTX A5000
418 | 460.73 | T400, T600
0 | 460.84 465.27 | RTX A3000 Laptop GPU, RTX A4000 Laptop GPU, RTX A5000 Laptop GPU
418 | 460.84 465.27 | T1200 Laptop GPU, T600 Laptop GPU
460 | 460.84 465.27 | RTX A2000 Laptop GPU
460 | 460.84 465.31 | GeForce RTX 3050 Laptop GPU, GeForce RTX 3050 Ti Laptop GPU
0 | 460.84 470 | GeForce RTX 3080 Ti
0 | 460.91 470 | CMP 50HX, GeForce RTX 3070 Ti
0 | 465 | P102-100, Tesla P10
0 | 470.57 | CMP 70HX, CMP 90HX, PG506-242, PG506-243
460 | 470.57 | A16, A2, RTX A2000
0 | 470.57 510.68 525.116 | T4G
0 | 470.86 495.46 | RTX A4500
418 | 470.86 495.46 | T400=4, T400E
460 | 470.86 495.46 | RTX A2000=12
0 | 470.94 510 | GeForce RTX 2060=12
418 | 470.103 510 | GeForce MX550
460 | 470.103 510 | GeForce MX570, GeForce RTX 2050
0 | 470.129 510 | GeForce RTX 3080=12
0 | 470.129 510.47 | GeForce RTX 3070 Ti Laptop GPU
460 | 470.129 510.47 | GeForce RTX 3050
470 | 470.129 510.47 | GeForce RTX 3080 Ti Laptop GPU
0 | 470.129 510.54 | RTX A4500 Laptop GPU
460 | 470.129 510.54 | RTX A1000 Laptop GPU
418 | 470.129 510.60 | T550 Laptop GPU
0 | 470.129 510.68 | GeForce RTX 3090 Ti, RTX A3000 Laptop GPU=12
460 | 470.129 510.68 | RTX A2000 Laptop GPU=8, RTX A500 Laptop GPU
470 | 470.129 510.68 | RTX A5500 Laptop GPU
0 | 510.47 | A10M, RTX A5500
0 | 510.60 | RTX A4000H
460 | 510.60 | GeForce MX570 A
418 | 510.85 515.49 | GeForce GTX 1630
0 | 510.108 515.86 525 | A800
0 | 510.108 530 | A800=40
0 | 515 | Tesla M10, Tesla T10, Tesla T40
460 | 515.105 525.85 | GeForce RTX 3050 Laptop GPU=6
0 | 520.61 | GeForce RTX 4090
0 | 525.60 | L40, RTX 6000 Ada Generation
525 | 525.60 | GeForce RTX 4080
0 | 525.78 | L40G
525 | 525.78 | GeForce RTX 4070 Ti, L4
0 | 525.78 530.41 | H800
525 | 525.89 | GeForce RTX 4050 Laptop GPU, GeForce RTX 4060 Laptop GPU, GeForce RTX 4070 Laptop GPU
525 | 525.89 | GeForce RTX 4080 Laptop GPU, GeForce RTX 4090 Laptop GPU
0 | 525.105 530.41 | H100=94
525 | 525.105 530.41 | RTX 4000 Ada Generation
0 | 525.116 535 | GeForce RTX 3060=8
460 | 525.116 535 | RTX A1000 Laptop GPU=6
525 | 525.116 535 | GeForce RTX 4070, RTX 2000 Ada Generation Laptop GPU, RTX 3000 Ada Generation Laptop GPU
525 | 525.116 535 | RTX 3500 Ada Generation Laptop GPU, RTX 4000 Ada Generation Laptop GPU
525 | 525.116 535 | RTX 5000 Ada Generation Laptop GPU
525 | 525.125 535 | GeForce RTX 4060 Ti
525 | 525.147 535.86 | GeForce RTX 4060, GeForce RTX 4060 Ti=16
0 | 535.98 | RTX 5000 Ada Generation
0 | 535.104 | L40S
525 | 535.104 | RTX 4500 Ada Generation
0 | 535.129 545.29 | GH200
0 | 535.146 550 | RTX 5880 Ada Generation
0 | 535.154 550 | AX800, L20
525 | 535.154 550 | L2
0 | 535.161 550 | H20
460 | 535.161 550 | GeForce RTX 3050=6
525 | 535.171 550.54 | RTX 1000 Ada Generation Laptop GPU, RTX 500 Ada Generation Laptop GPU
0 | 545 | A30X, CMP 170HX
0 | 550 | GeForce RTX 4070 Ti SUPER, GeForce RTX 4090 D
525 | 550 | GeForce RTX 4070 SUPER, GeForce RTX 4080 SUPER, RTX 2000 Ada Generation, RTX 2000E Ada Generation
460 | 550.76 | RTX A1000, RTX A400
0 | 550.90 | H200
525 | 550.107 560 | GeForce RTX 3050 A Laptop GPU
0 | 555 | H100 CNX
0 | 570.123 | GB200, GeForce RTX 5070 Ti
0 | 570.133 | GeForce RTX 5070, GeForce RTX 5070 Ti Laptop GPU, GeForce RTX 5080 Laptop GPU, GeForce RTX 5090 Laptop GPU
0 | 570.133 | RTX PRO 6000 Blackwell
0 | 570.148 575.57 | GeForce RTX 5060 Ti
0 | 570.153 575.57 | GeForce RTX 5070 Laptop GPU, RTX PRO 5000 Blackwell
0 | 570.158 575.57 | GeForce RTX 5060, GeForce RTX 5060 Laptop GPU
0 | 570.158 575.64 | RTX PRO 1000 Blackwell Generation Laptop GPU, RTX PRO 2000 Blackwell Generation Laptop GPU
0 | 570.158 575.64 | RTX PRO 3000 Blackwell Generation Laptop GPU, RTX PRO 4000 Blackwell Generation Laptop GPU
0 | 570.158 575.64 | RTX PRO 500 Blackwell Generation Laptop GPU, RTX PRO 5000 Blackwell Generation Laptop GPU
0 | 570.169 575.64 | RTX PRO 4000 Blackwell, RTX PRO 4500 Blackwell
0 | 570.172 575.64 | GeForce RTX 5050 Laptop GPU
0 | 570.181 575.64 | GeForce RTX 5050
0 | 570.190 580.76 | GeForce RTX 5090 D v2, RTX PRO 2000 Blackwell
0 | 575 | B100
0 | 580.82 | RTX 6000D
580 | 580.95 | B300, DGX Spark, GB10, GB300
0 | 590 | RTX PRO 6000D Blackwell
0 | 610 | RTX Spark N1X
)";

} // namespace

bool ProductDrivers::is_listed_by(const Version& driver, bool is_windows) const {
    const Version& last = releases.back();
    if (!is_windows)
        return driver >= last || std::ranges::any_of(releases, [&](const Version& release) {
                   return driver.get_part(0) == release.get_part(0) && driver >= release;
               });
    // Windows has other release numbers, and no backports to compare with, so only a branch's two ends are known.
    const DriverBranch* branch = find_branch_by_driver(last);
    const bool is_whole_branch =
        last.get_part_count() == 1 || (branch != nullptr && Version::parse(branch->linux_driver) >= last);
    return driver >= (is_whole_branch ? Version(last.get_part(0), 0)
                                      : get_latest_release(static_cast<int>(last.get_part(0)), true));
}

std::optional<ProductDrivers> find_product_drivers(const GpuProduct& product) {
    const std::string_view name = std::string_view(product.name).substr(product.name.starts_with("NVIDIA ") ? 7 : 0);
    const std::string variant = format_text("{}={}", name, product.min_gibibytes);
    std::vector<std::string_view> match;
    for (const std::string_view line : split(product_driver_table, "\n")) {
        if (!line.contains(name))
            continue;
        const std::vector<std::string_view> columns = split(line, "|");
        const std::vector<std::string_view> names = split(columns.at(2), ",");
        if (std::ranges::contains(names, variant) || (match.empty() && std::ranges::contains(names, name)))
            match = columns;
    }
    if (match.empty())
        return std::nullopt;
    ProductDrivers drivers{to_number<int>(match[0]).value()};
    for (const std::string_view release : split(match[1], " "))
        drivers.releases.push_back(Version::parse(release).value());
    return drivers;
}

} // namespace gpuprobe
