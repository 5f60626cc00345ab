#include "evaluate/driver_compatibility.hpp"

#include "evaluate/name_candidates.hpp"
#include "model/causes.hpp"
#include "model/fact_bounds.hpp"
#include "nvidia/product_drivers.hpp"
#include "nvidia/tables.hpp"
#include "requirements/named_gpu.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <set>

namespace gpuprobe {
namespace {

// The latest release of the first branch that has `cuda`.
Version get_equivalent_driver(const std::optional<Version>& cuda) {
    const DriverBranch* branch = cuda ? find_branch_by_cuda(encode_major_minor(*cuda)) : nullptr;
    return {branch != nullptr ? branch->number : Version::latest, Version::latest};
}

Reason make_incompatibility(Cause cause, std::string found, std::string remedy) {
    return make_reason(cause, cause == Cause::outside_tables ? Status::unknown : Status::unsupported,
                       "a driver that supports the GPU", std::move(found), std::move(remedy), Evidence::documented);
}

std::optional<Reason> check_generation_driver(const Device& device) {
    const auto cc = get_version_fact(device.facts, "cc");
    const auto cuda = get_version_fact(device.facts, "cuda");
    auto driver = get_version_fact(device.facts, "driver");
    if (!cc || (!driver && !cuda))
        return std::nullopt;
    const GpuGeneration* gpu = find_generation(*cc);
    // Jetson driver versions are unrelated to the desktop branches, so only the CUDA version is compared.
    const bool is_jetson = gpu != nullptr && gpu->host == Host::jetson;
    const std::string driver_label = cuda && (is_jetson || !driver)
                                         ? "a driver for CUDA " + cuda->to_string()
                                         : "driver " + driver.value_or(Version()).to_string();
    if (is_jetson || !driver)
        driver = get_equivalent_driver(cuda);
    const DriverBranch* branch = find_branch_by_driver(*driver);
    if (is_jetson && !cuda)
        return make_incompatibility(Cause::outside_tables, driver_label + " does not determine a Jetson's CUDA version",
                                    "Add cuda to the description.");
    if (gpu != nullptr && driver->get_part(0) < gpu->first_branch &&
        gpu->first_branch != get_driver_branches().front().number)
        return make_incompatibility(
            Cause::driver_too_old, format_text("{} is older than cc {}", driver_label, cc->to_string()),
            is_jetson ? "Use a newer JetPack." : format_text("Use driver R{} or later.", gpu->first_branch));
    if (gpu != nullptr && gpu->last_branch != 0 &&
        (branch != nullptr ? branch->number : driver->get_part(0)) > gpu->last_branch)
        return make_incompatibility(Cause::driver_too_new,
                                    format_text("{} no longer supports {} (cc {})", driver_label,
                                                is_jetson ? gpu->cards : gpu->architecture, cc->to_string()),
                                    format_text("Use {}, the last branch for this GPU.", describe_last_driver(*gpu)));
    if (gpu == nullptr || branch == nullptr)
        return make_incompatibility(
            Cause::outside_tables,
            format_text("{} is not in gpuprobe's tables", gpu == nullptr ? "cc " + cc->to_string() : driver_label),
            "Run gpuprobe on the target machine, or use a newer gpuprobe.");
    return std::nullopt;
}

// In a report's host facts: its GPU and driver count as a possible pair. See `accept_unlisted_cells`.
constexpr std::string_view possible_pair_key = "described.possible_pair";

bool has_windows_version(const Facts& host, const Version& driver) {
    if (host.contains("os"))
        return get_string_fact(host, "os") == "windows" || get_boolean_fact(host, "wsl");
    const DriverBranch* branch = find_branch_by_driver(driver);
    return branch != nullptr && branch->number != driver.get_part(0) && driver.get_part(0) < branch->number + 5;
}

// A driver often runs a product that it does not list, as "Graphics Device", if it knows the chip.
std::optional<Reason> check_product_driver(const GpuProduct& product, const Version& driver, const Facts& host) {
    const auto drivers = find_product_drivers(product);
    if (!drivers || drivers->is_listed_by(driver, has_windows_version(host, driver)))
        return std::nullopt;
    const std::string remedy = format_text("Use driver {} or later; on Windows, the latest of its branch or later.",
                                           drivers->releases.back().to_string());
    if (driver.get_part(0) < drivers->chip_branch)
        return make_incompatibility(
            Cause::driver_too_old,
            format_text("driver {} is older than the chip of {}", driver.to_string(), product.name), remedy);
    return make_incompatibility(Cause::outside_tables,
                                format_text("driver {} may be older than {}", driver.to_string(), product.name),
                                remedy + " If the machine has this driver, evaluate its nvidia-smi output.");
}

// A description's name loses its size, which the bounds of `memory` keep.
void select_memory_variant(GpuProduct& product, const SizeBounds& memory) {
    for (int size = std::max(product.min_gibibytes, 1); size <= product.max_gibibytes; ++size)
        if (const SizeBounds nominal = get_nominal_memory_bounds(size, size);
            nominal.lower <= memory.lower && memory.upper <= nominal.upper)
            product.min_gibibytes = product.max_gibibytes = size;
}

std::optional<Reason> check_named_products(const Report& report, const Device& device) {
    const auto cuda = get_version_fact(device.facts, "cuda");
    auto driver = get_version_fact(device.facts, "driver");
    // A tool lists a GPU only if the driver supports it.
    if ((!driver && !cuda) || !device.facts.contains("name") || !report.described ||
        report.host.contains(source_tool_key))
        return std::nullopt;
    const Facts no_host;
    std::vector<GpuProduct> products = find_named_products(device);
    for (GpuProduct& product : products)
        select_memory_variant(product, get_size_bounds(device.facts, "memory"));
    std::vector<Reason> reasons;
    for (const GpuProduct& product : products)
        if (auto reason = driver ? check_product_driver(product, *driver, report.host)
                                 : check_product_driver(product, get_equivalent_driver(cuda), no_host))
            reasons.push_back(std::move(*reason));
    if (reasons.empty())
        return std::nullopt;
    if (std::ranges::count(reasons, Status::unsupported, &Reason::status) == std::ssize(products))
        return reasons.front();
    return make_incompatibility(Cause::outside_tables, reasons.front().found, reasons.front().remedy);
}

} // namespace

std::optional<Reason> check_driver_compatibility(const Report& report, const Device& device) {
    if (auto incompatibility = check_generation_driver(device); incompatibility || !device.facts.contains("cc"))
        return incompatibility;
    auto incompatibility = check_named_products(report, device);
    if (incompatibility && incompatibility->status == Status::unknown && report.host.contains(possible_pair_key))
        return std::nullopt;
    return incompatibility;
}

void accept_unlisted_cells(std::span<Report> cells) {
    const auto get_cell_name = [](const Report& cell) { return get_string_fact(cell.devices.front().facts, "name"); };
    std::set<std::string_view> listed_names;
    for (const Report& cell : cells)
        if (!get_cell_name(cell).empty() && !check_named_products(cell, cell.devices.front()))
            listed_names.insert(get_cell_name(cell));
    for (Report& cell : cells)
        if (listed_names.contains(get_cell_name(cell)))
            cell.host.emplace(possible_pair_key, true);
}

} // namespace gpuprobe
