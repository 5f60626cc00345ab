#pragma once

#include "nvidia/products.hpp"
#include "support/quantity.hpp"

namespace gpuprobe {

/// The drivers of a product that was released after the first driver for its compute capability.
struct ProductDrivers {
    int chip_branch = 0; ///< The first branch that lists any product with its chip; 0 if that of its generation does.
    /// For each Linux branch, the first release that lists it. Every branch after the last of these lists it.
    std::vector<Version> releases{};

    [[nodiscard]] bool is_listed_by(const Version& driver, bool is_windows) const;
};

/// Empty if every driver for the product's compute capability supports it.
std::optional<ProductDrivers> find_product_drivers(const GpuProduct& product);

} // namespace gpuprobe
