#include "backend/protocol.hpp"

#include "support/text.hpp"

#include <nlohmann/json.hpp>

#include <cstring>

// MessagePack and not JSON text, because sources, logs and paths need not be valid UTF-8.
template <>
struct nlohmann::adl_serializer<gpuprobe::Value> {
    static void to_json(json& out, const gpuprobe::Value& value) {
        std::visit([&](const auto& alternative) { out = alternative; }, value);
    }
    static void from_json(const json& in, gpuprobe::Value& value) {
        if (in.is_boolean())
            value = in.get<bool>();
        else if (in.is_number())
            value = in.get<std::int64_t>();
        else
            value = in.get<std::string>();
    }
};

template <>
struct nlohmann::adl_serializer<std::filesystem::path> {
    static void to_json(json& out, const std::filesystem::path& path) { out = gpuprobe::to_utf8(path); }
    static void from_json(const json& in, std::filesystem::path& path) {
        path = gpuprobe::to_path(in.get<std::string>());
    }
};

template <>
struct nlohmann::adl_serializer<std::vector<std::uint8_t>> {
    static void to_json(json& out, const std::vector<std::uint8_t>& bytes) { out = json::binary(bytes); }
    static void from_json(const json& in, std::vector<std::uint8_t>& bytes) {
        bytes.assign(in.get_binary().begin(), in.get_binary().end());
    }
};

template <class Key, class Mapped>
struct nlohmann::adl_serializer<std::optional<std::map<Key, Mapped>>> {
    static void to_json(json& out, const std::optional<std::map<Key, Mapped>>& map) { out = map ? json(*map) : json(); }
    static void from_json(const json& in, std::optional<std::map<Key, Mapped>>& map) {
        map = in.is_null() ? std::nullopt : std::optional(in.get<std::map<Key, Mapped>>());
    }
};

namespace gpuprobe {

// NOLINTBEGIN(misc-use-internal-linkage): the library finds these by argument-dependent lookup
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Result, outcome, detail, cause)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Device, id, facts, extensions)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Argument, element, scalar, input, expected, tolerance, local_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LinkedSource, name, source, include_directory)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Kernel, name, language, source, include_directory, run, threads, group, arguments,
                                   linked_sources, global_size, local_size, headers, constants)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CompilerOption, text, is_include, spelling, base_directory)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(VendorFile, name, path, major_version, resolved_files)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FileRange, path, offset, size)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Task, kind, name, options, hash, reuse, compiler_options, kernel, bytes, peers,
                                   library, code_sample, native_targets, has_intermediate_code, links_separately,
                                   link_options, keeps_program, needs_claim)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Request, api, source, library_path, driver_libraries, preloads_compiler, libraries,
                                   described_device)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Inventory, state, devices, library, error, cause, failure, empty_platforms,
                                   skipped_icds, ignored_icds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Assignment, device, tasks)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TaskBatch, is_sequential, assignments)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Event, kind, assignment, task, result, measured_facts, done, total, program_part)
// NOLINTEND(misc-use-internal-linkage)

template <class Message>
std::string encode_message(const Message& message) {
    std::string payload;
    nlohmann::json::to_msgpack(nlohmann::json(message), payload);
    return make_frame(payload);
}

template <class Message>
Message decode_message(std::string_view payload) {
    return nlohmann::json::from_msgpack(payload).get<Message>();
}

template std::string encode_message(const Request&);
template std::string encode_message(const Inventory&);
template std::string encode_message(const TaskBatch&);
template std::string encode_message(const Event&);
template std::string encode_message(const ClaimReply&);
template ClaimReply decode_message(std::string_view);
template Request decode_message(std::string_view);
template Inventory decode_message(std::string_view);
template TaskBatch decode_message(std::string_view);
template Event decode_message(std::string_view);

std::string make_frame(std::string_view payload) {
    const std::uint64_t size = payload.size();
    std::string bytes(sizeof size, '\0');
    std::memcpy(bytes.data(), &size, sizeof size);
    return bytes.append(payload);
}

std::optional<std::string> take_frame(std::string& buffer) {
    std::uint64_t size = 0;
    if (buffer.size() < sizeof size)
        return std::nullopt;
    std::memcpy(&size, buffer.data(), sizeof size);
    if (buffer.size() - sizeof size < size)
        return std::nullopt;
    std::string payload = buffer.substr(sizeof size, size);
    buffer.erase(0, sizeof size + size);
    return payload;
}

} // namespace gpuprobe
