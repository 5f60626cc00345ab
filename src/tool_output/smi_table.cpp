// nvidia-smi without arguments. Each GPU has two rows of three cells, and since R450 a third row for the MIG mode.
#include "tool_output/readers.hpp"

#include "model/facts.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <array>

namespace gpuprobe::tool_output {
namespace {

class SmiTableReader {
public:
    explicit SmiTableReader(std::vector<Listing>& listings) : listings_(&listings) {}

    void read_line(const Line& line) {
        const std::string_view text = line.text;
        if (text.starts_with('|') && text.contains("NVIDIA-SMI "))
            read_version_row(line);
        else if (text.starts_with('|'))
            read_row(line);
        else if (state_ == State::gpus && (text.contains("...") || text.contains("\u2026")))
            has_ellipsis_ = true;
    }

private:
    enum class State : std::uint8_t { outside, gpus, mig_instances, processes };

    void start_listing(const Line& line) {
        listings_->push_back({"nvidia-smi", line.number});
        state_ = State::gpus;
        indices_.clear();
        remaining_row_count_ = 0;
        has_ellipsis_ = false;
    }

    void read_version_row(const Line& line) {
        start_listing(line);
        Facts& facts = listings_->back().common_facts;
        // R610 renamed both labels.
        for (const auto& [fact, label] : {std::pair{"driver", "Driver Version:"},
                                          {"driver", "KMD Version:"},
                                          {"cuda", "CUDA Version:"},
                                          {"cuda", "CUDA UMD Version:"}})
            set_version(facts, fact, get_word_after(line.text, label));
        if (line.text.contains("CUDA ") && !facts.contains("cuda") &&
            (line.text.contains("N/A") || line.text.contains("ERR!")))
            listings_->back().cuda_failure = missing_cuda_version_message;
        has_native_driver_ = get_word_after(line.text, "NVIDIA-SMI") == get_string_fact(facts, "driver");
    }

    void read_row(const Line& line) {
        const std::vector<std::string_view> cells = split(line.text, "|");
        if (read_first_row(line, cells) || state_ == State::outside)
            return;
        Listing& listing = listings_->back();
        if (line.text.contains("MIG devices") || line.text.contains("rocesses:")) {
            state_ = line.text.contains("rocesses:") ? State::processes : State::mig_instances;
            listing.is_partial = has_ellipsis_;
            if (line.text.contains("MIG devices"))
                listing.has_mig_instances = !line.text.contains("No MIG devices");
        } else if (line.text.contains("Persistence-M")) {
            listing.host["os"] = "linux";
            // Under WSL, nvidia-smi has a Linux version number, and the driver has that of Windows.
            if (has_native_driver_)
                listing.host["wsl"] = false;
        } else if (line.text.contains("TCC/WDDM") || line.text.contains("Driver-Model")) {
            listing.host["os"] = "windows";
        } else if (state_ == State::gpus && remaining_row_count_ != 0 && !cells.empty()) {
            read_other_row(listing.devices.back().facts, cells);
        } else if (state_ == State::mig_instances && cells.size() > 1) {
            read_instance_row(listing, cells);
        }
    }

    // "|  0  2  0  0 | 26MiB / 40448MiB | ...". The next row, for BAR1, has no index.
    void read_instance_row(Listing& listing, const std::vector<std::string_view>& cells) const {
        const auto words = split(cells[0], " \t");
        const auto sizes = split(cells[1], "/");
        if (words.size() != 4 || sizes.size() != 2)
            return;
        const auto gpu = std::ranges::find(indices_, to_number<int>(words[0]).value_or(-1));
        if (const auto total = parse_mebibytes(sizes[1]); total && gpu != indices_.end())
            listing.add_mig_memory(static_cast<std::size_t>(gpu - indices_.begin()),
                                   {*total - (*total / 10), *total + (std::int64_t{1} << 20U)});
    }

    // "|   0  Tesla T4   Off  | 00000000:00:04.0 Off |   0 |"
    bool read_first_row(const Line& line, const std::vector<std::string_view>& cells) {
        std::vector<std::string_view> words = split(cells.empty() ? "" : cells.front(), " \t");
        if (words.size() < 2)
            return false;
        const auto index = to_number<int>(words.front().substr(0, words.front().find('.')));
        const std::string_view address = cells.size() < 2 ? "" : cells[1].substr(0, cells[1].find_first_of(" \t"));
        // A paste may omit the header. A Jetson has no address, and people redact it.
        if (!index || (!parse_pci(address) && (state_ != State::gpus || to_number(words[1]) || cells.size() < 3)))
            return false;
        if (state_ != State::gpus || (!indices_.empty() && *index <= indices_.back())) {
            has_native_driver_ = false;
            start_listing(line);
        }
        indices_.push_back(*index);
        listings_->back().declare_index(*index);
        // The same border follows each GPU, so only the heading of the next table shows that this one is the last.
        listings_->back().is_partial = true;
        has_ellipsis_ = false;
        Facts& facts = listings_->back().add_device();
        set_pci(facts, address);
        set_driver_model(facts, words.back());
        constexpr auto modes = std::to_array<std::string_view>({"On", "Off", "N/A", "ERR!", "WDDM", "TCC", "MCDM"});
        if (std::ranges::contains(modes, words.back()))
            words.pop_back();
        set_name(facts, join(std::span(words).subspan(1), " "));
        remaining_row_count_ = 2;
        memory_ = {};
        return true;
    }

    // "| N/A  77C  P0  68W / 70W | 163MiB / 15079MiB | 95%  Default |", and then "| | | Disabled |".
    void read_other_row(Facts& facts, const std::vector<std::string_view>& cells) {
        if (remaining_row_count_-- == 1) {
            if (cells.size() == 1)
                set_flag(facts, "mig",
                         cells.front() == "N/A" ? "Disabled" : cells.front().substr(0, cells.front().find('*')));
            // The sizes have another meaning with MIG.
            std::erase_if(facts, [](const auto& fact) { return fact.first.starts_with("memory"); });
        } else if (const auto sizes = split(cells.size() == 3 ? cells[1] : "", "/"); cells.size() == 3) {
            set_compute_mode(facts, cells[2]);
            // Before R331, a percentage precedes the sizes.
            if (sizes.size() == 2)
                memory_ = {parse_mebibytes(sizes[1]), parse_mebibytes(sizes[0].substr(sizes[0].find('%') + 1))};
        }
        set_memory(facts, memory_);
    }

    std::vector<Listing>* listings_;
    State state_ = State::outside;
    bool has_native_driver_ = false;
    bool has_ellipsis_ = false; ///< A line such as `[...]` follows the last GPU.
    std::vector<int> indices_;  ///< Of the listing's devices.
    int remaining_row_count_ = 0;
    SmiMemory memory_;
};

} // namespace

void read_smi_tables(Lines lines, std::vector<Listing>& listings) {
    SmiTableReader reader(listings);
    for (const Line& line : lines)
        reader.read_line(line);
}

} // namespace gpuprobe::tool_output
