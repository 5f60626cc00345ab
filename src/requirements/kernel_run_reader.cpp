#include "requirements/kernel_run_reader.hpp"

#include "model/plan.hpp"
#include "platform/platform.hpp"
#include "platform/text_file.hpp"
#include "requirements/toml_table.hpp"
#include "support/limits.hpp"
#include "support/quantity.hpp"

#include <bit>
#include <cmath>
#include <limits>

namespace gpuprobe {
namespace {

using ElementBytes = std::vector<std::uint8_t>;

constexpr auto argument_keys =
    std::to_array<std::string_view>({"type", "value", "in", "expect", "tolerance", "count", "local"});
constexpr auto data_file_keys = std::to_array<std::string_view>({"file", "format"});

std::size_t get_positive_integer(const toml::node& node, std::string_view key) {
    if (!node.is_integer() || node.as_integer()->get() < 1)
        throw_error_at(node.source(), format_text("{} must be a positive integer", key));
    return static_cast<std::size_t>(node.as_integer()->get());
}

// Returns false unless `number` is in the range of `T`.
template <class T>
bool append_element(ElementBytes& bytes, std::string_view number) {
    const std::string text = to_lowercase(number.substr(number.starts_with('+') ? 1 : 0));
    std::optional<T> value;
    if constexpr (std::is_floating_point_v<T>) {
        // The shortest decimal form of the largest float is above it.
        constexpr double max_value =
            std::is_same_v<T, float> ? 0x1.fffffefffffffp127 : std::numeric_limits<double>::max();
        if (const auto parsed = to_number<double>(text);
            parsed && (!std::isfinite(*parsed) || std::abs(*parsed) <= max_value))
            value = static_cast<T>(*parsed);
    } else {
        value = text.starts_with("0x") ? to_number<T>(text.substr(2), 16) : to_number<T>(text);
    }
    if (!value)
        return false;
    const auto raw = std::bit_cast<std::array<std::uint8_t, sizeof(T)>>(*value);
    bytes.insert(bytes.end(), raw.begin(), raw.end());
    return true;
}

void append_number(ElementBytes& bytes, Element element, std::string_view number) {
    constexpr std::array appenders{append_element<std::int8_t>,  append_element<std::uint8_t>,
                                   append_element<std::int16_t>, append_element<std::uint16_t>,
                                   append_element<std::int32_t>, append_element<std::uint32_t>,
                                   append_element<std::int64_t>, append_element<std::uint64_t>,
                                   append_element<float>,        append_element<double>};
    if (!appenders.at(std::to_underlying(element))(bytes, number))
        throw_error("the value {} is not a number in the range of the argument's type, {}", truncate_text(number, 40),
                    get_name(element));
}

// TOML integers are signed 64-bit, so larger values are written as strings.
std::string get_number_text(const toml::node& node, std::string_view key) {
    if (!node.is_floating_point())
        return get_integer_or_string(node, format_text("a number in {}", key));
    // A decimal point prevents 2.0 from passing as an integer.
    return format_text("{:#.17g}", node.as_floating_point()->get());
}

ElementBytes read_binary_file(const std::filesystem::path& path) {
    const auto file = platform::File::open(path);
    if (!file)
        throw_error("{}: {}", to_utf8(path), file.error());
    if (file->size() > limits::kernel_bytes)
        throw_error("{} exceeds the limit of 64 MiB", to_utf8(path));
    ElementBytes bytes(file->size());
    if (!file->read(0, {reinterpret_cast<char*>(bytes.data()), bytes.size()}))
        throw_error("{} cannot be read", to_utf8(path));
    return bytes;
}

ElementBytes read_number_file(const std::filesystem::path& path, Element element) {
    constexpr std::string_view separators = " \t\r\n,;";
    const std::string content = read_text(path, limits::kernel_bytes);
    ElementBytes bytes;
    for (std::size_t start = content.find_first_not_of(separators); start != std::string::npos;) {
        const std::size_t end = content.find_first_of(separators, start);
        try {
            append_number(bytes, element, std::string_view(content).substr(start, end - start));
        } catch (const Error& error) {
            throw_error("{}:{}: {}", to_utf8(path),
                        std::ranges::count(std::string_view(content).substr(0, start), '\n') + 1, error.what());
        }
        start = content.find_first_not_of(separators, end);
    }
    return bytes;
}

class ArgumentReader {
public:
    ArgumentReader(const toml::node& node, const std::filesystem::path& directory, Kernel& kernel)
        : node_(&node), table_(node, "an argument", argument_keys), directory_(&directory), kernel_(&kernel) {}

    Argument read_argument() {
        if (const toml::node* local = table_.find_node("local"))
            return read_local_memory(*local);
        Argument argument;
        argument.element = read_enum_value<Element>(*node_, "type", table_.get_required_string("type"));
        argument.scalar = table_.find_node("value") != nullptr;
        if (argument.scalar && (table_.find_node("in") != nullptr || table_.find_node("count") != nullptr))
            throw_error_at(node_->source(), "an argument with value is a scalar, and takes neither in nor count");
        argument.input = read_elements(argument.scalar ? "value" : "in", argument.element);
        argument.expected = read_elements("expect", argument.element);
        if (const toml::node* count = table_.find_node("count"))
            resize_buffer(*count, argument);
        if (const toml::node* tolerance = table_.find_node("tolerance")) {
            argument.tolerance = tolerance->value_or(-1.0);
            if (!(argument.tolerance >= 0) || argument.element < Element::f32)
                throw_error_at(tolerance->source(),
                               "tolerance must be a non-negative number, and is only valid for f32 and f64");
        }
        return argument;
    }

private:
    [[nodiscard]] Argument read_local_memory(const toml::node& local) const {
        const auto size = parse_size(get_integer_or_string(local, "local"), 1);
        if (!size)
            throw_error_at(local.source(), size.error());
        if (*size == 0 || node_->as_table()->size() != 1)
            throw_error_at(local.source(), "local must be a size above 0, and the only key of its argument");
        return Argument::make_local_memory(static_cast<std::size_t>(*size));
    }

    static void resize_buffer(const toml::node& node, Argument& argument) {
        const std::size_t count = get_positive_integer(node, "count");
        const std::size_t element_size = get_element_size(argument.element);
        if (count > limits::kernel_bytes / element_size)
            throw_error_at(node.source(), format_text("count {} exceeds the limit of 64 MiB", count));
        if (count * element_size < std::max(argument.input.size(), argument.expected.size()))
            throw_error_at(node.source(), format_text("in or expect has more elements than count {}", count));
        argument.input.resize(count * element_size);
    }

    ElementBytes read_elements(std::string_view key, Element element) {
        if (const toml::node* node = table_.find_node(key); node != nullptr && node->is_table())
            return read_data_file(*node, element);
        ElementBytes bytes;
        table_.for_each_element(key, [&](const toml::node& node) {
            call_with_location(node, [&, text = get_number_text(node, key)] { append_number(bytes, element, text); });
        });
        return bytes;
    }

    ElementBytes read_data_file(const toml::node& node, Element element) {
        const TomlTable table(node, "a data file", data_file_keys);
        const std::filesystem::path file = *directory_ / to_path(table.get_required_string("file"));
        const std::string format = to_lowercase(table.get_string("format"));
        const std::string extension = to_lowercase(to_utf8(file.extension()));
        kernel_->input_files.push_back(file);
        return call_with_location(node, [&] {
            if (!format.empty() && format != "text" && format != "binary")
                throw_error("format must be text or binary, not '{}'", truncate_text(format, 40));
            const bool is_text = format.empty() ? extension == ".txt" || extension == ".csv" : format == "text";
            ElementBytes bytes = is_text ? read_number_file(file, element) : read_binary_file(file);
            if (bytes.empty() || bytes.size() % get_element_size(element) != 0)
                throw_error("{} must have one or more whole elements of type {}, but has {} bytes of data",
                            to_utf8(file), get_name(element), bytes.size());
            return bytes;
        });
    }

    const toml::node* node_;
    TomlTable table_;
    const std::filesystem::path* directory_;
    Kernel* kernel_;
};

std::map<std::uint32_t, double> read_constants(const toml::node& node) {
    if (!node.is_table())
        throw_error_at(node.source(), "constants must be a table of IDs and values, such as { 0 = 64, 1 = true }");
    std::map<std::uint32_t, double> constants;
    for (const auto& [key, value] : *node.as_table()) {
        const auto id = to_number<std::uint32_t>(key.str());
        const auto number =
            value.is_boolean() ? std::optional(value.value_or(false) ? 1.0 : 0.0) : value.value<double>();
        if (!id || !number || !constants.emplace(*id, *number).second)
            throw_error_at(
                value.source(),
                format_text("constants: {} must be a unique constant_id, with a number or a boolean as its value",
                            escape_control_characters(truncate_text(key.str(), 40))));
    }
    return constants;
}

} // namespace

void read_run_keys(const TomlTable& table, const std::filesystem::path& directory, Kernel& kernel) {
    kernel.run = table.get_string("run");
    if (const toml::node* node = table.find_node("constants"))
        kernel.constants = read_constants(*node);
    const auto read_sizes = [&](std::string_view scalar_key, std::size_t& size, std::string_view list_key,
                                std::vector<std::size_t>& sizes) {
        table.for_each_element(list_key,
                               [&](const toml::node& node) { sizes.push_back(get_positive_integer(node, list_key)); });
        const toml::node* node = table.find_node(scalar_key);
        if (node != nullptr && !sizes.empty())
            throw_error_at(node->source(), format_text("specify either {} or {}", scalar_key, list_key));
        if (node != nullptr)
            size = get_positive_integer(*node, scalar_key);
    };
    read_sizes("threads", kernel.threads, "global_size", kernel.global_size);
    read_sizes("group", kernel.group, "local_size", kernel.local_size);
    table.for_each_element("args", [&](const toml::node& node) {
        kernel.arguments.push_back(ArgumentReader(node, directory, kernel).read_argument());
    });
}

} // namespace gpuprobe
