#include "fleet/fleet.hpp"

#include "evaluate/driver_compatibility.hpp"
#include "evaluate/evaluate_requirements.hpp"
#include "fleet/fleet_files.hpp"
#include "fleet/fleet_summary.hpp"
#include "fleet/report_stream.hpp"
#include "format/report.hpp"
#include "model/causes.hpp"
#include "model/facts.hpp"
#include "nvidia/products.hpp"
#include "platform/platform.hpp"
#include "requirements/description.hpp"
#include "support/parallel.hpp"
#include "support/task_context.hpp"
#include "support/text.hpp"
#include "tool_output/tool_output.hpp"

#include <deque>
#include <set>

namespace gpuprobe {
namespace {

namespace fs = std::filesystem;

bool is_other_than_json(std::string_view text) {
    return !trim(text).empty() && trim(text).find_first_of("{[") != 0;
}

struct MachineInput {
    std::string name;
    std::string text;
    std::string read_error{};
    Verdict::Fields verdict{};
    ReportDigest digest{};
};

// Reads the inputs in order on the calling thread; other threads parse and evaluate them in batches.
// Each entry counts as one input. Each of its cells, files or documents after the first adds one more.
class FleetEvaluator {
public:
    FleetEvaluator(CompiledRequirements& compiled, Keep keep, const std::vector<fs::path>& excluded_files,
                   TrialProvider add_trials)
        : compiled_(&compiled), add_trials_(std::move(add_trials)),
          summary_(compiled.get_paths(), keep, platform::get_home_directory()),
          files_(
              summary_, excluded_files, [this](const fs::path& file, bool is_explicit) { add_file(file, is_explicit); },
              [this](const fs::path& file, std::string cause) {
                  enqueue_machine({to_utf8(file), "", std::move(cause)});
              }) {}

    void add_entry(const std::string& entry) {
        summary_.add_inputs();
        const fs::path path = to_path(entry);
        std::error_code error;
        const fs::file_status status = fs::status(path, error);
        if (entry != "-" && (fs::is_directory(status) || fs::is_regular_file(status))) {
            is_collection_ = is_collection_ || fs::is_directory(status);
            files_.add_entry(path, status.type());
            return;
        }
        const bool is_file = entry == "-" || fs::exists(status) || has_report_extension(path);
        if (!is_file && is_description(entry))
            add_description(entry);
        else if (is_file || entry.find_first_of("/\\.") != std::string::npos)
            add_file(path, true);
        else
            throw_error(
                "{}: it is neither a file nor a GPU in gpuprobe's table; describe the GPU, as in cc=8.6 or gfx=gfx942",
                escape_control_characters(entry));
    }

    FleetVerdict finish(bool is_single_entry) && {
        flush_batches();
        return std::move(summary_).finish(is_single_entry && !is_collection_);
    }

private:
    static bool has_report_extension(const fs::path& file) {
        const std::string extension = to_lowercase(to_utf8(file.extension()));
        return extension == ".json" || extension == ".jsonl" || extension == ".ndjson";
    }

    Facts get_default_host() {
        return compiled_->get_paths().size() == 1 ? compiled_->get_rules(0).binary_host : Facts();
    }

    Report describe_machine(const std::string& description) {
        return parse_description(compiled_->get_registry(), description, get_default_host());
    }

    void add_report(const Report& report) {
        throw_if_cancelled();
        Verdict::Fields verdict = evaluate_report(*compiled_, report);
        const ReportDigest digest = make_report_digest(report, verdict);
        summary_.add_verdict(std::move(verdict), digest);
    }

    void add_described_report(Report report) {
        add_trials_({&report, 1});
        add_report(report);
    }

    void add_description(const std::string& description) {
        flush_batches();
        if (const auto cells =
                expand_matrix(compiled_->get_registry(), description, compiled_->get_rules(0).binary_host))
            add_matrix(description, *cells);
        else
            add_described_report(describe_machine(description));
    }

    void add_matrix(const std::string& matrix, const std::vector<std::string>& cells) {
        if (cells.empty())
            throw_error("{}: the matrix is empty: no known GPU or driver is within its bounds",
                        escape_control_characters(matrix));
        is_collection_ = true;
        summary_.add_inputs(cells.size() - 1);
        std::set<std::pair<std::string, std::string>> evaluated_gpus; // By cc and name.
        std::map<std::pair<std::string, std::string>, Reason> skipped_gpus;
        std::vector<Report> reports;
        for (const std::string& cell : cells)
            reports.push_back(describe_machine(cell));
        accept_unlisted_cells(reports);
        add_trials_(reports);
        for (std::size_t index = 0; index < cells.size(); ++index) {
            const std::string& cell = cells[index];
            const Report& report = reports[index];
            const Facts& facts = report.devices.front().facts;
            const std::pair<std::string, std::string> gpu(get_string_fact(facts, "cc"), get_string_fact(facts, "name"));
            if (const auto incompatibility = check_driver_compatibility(report, report.devices.front());
                incompatibility && incompatibility->status == Status::unsupported) {
                skipped_gpus.emplace(gpu, *incompatibility);
                summary_.add_skipped(cell);
            } else {
                evaluated_gpus.insert(gpu);
                add_report(report);
            }
        }
        if (evaluated_gpus.empty())
            throw_error("{}: no driver of the matrix supports any of its GPUs", escape_control_characters(matrix));
        for (const auto& [gpu, incompatibility] : skipped_gpus) {
            if (evaluated_gpus.contains(gpu))
                continue;
            const auto& [cc, name] = gpu;
            ReportDigest digest;
            if (const std::string_view product = name.empty() ? get_example_product(cc) : name; !product.empty())
                digest.products.emplace_back("", product);
            summary_.add_inputs();
            summary_.add_refusal(
                name.empty() ? "cc=" + cc : name,
                make_reason(Cause::matrix_no_driver, Status::unsupported,
                            format_text("a driver for {} in {}", name.empty() ? "cc " + cc : name, matrix),
                            incompatibility.found, incompatibility.remedy + " Or remove the GPU from the matrix.",
                            Evidence::documented),
                digest);
        }
    }

    void add_file(const fs::path& file, bool is_explicit) {
        const std::string name = to_utf8(file);
        std::optional<ReportStream> stream;
        std::vector<Report> tool_reports;
        try {
            const std::string_view text = stream.emplace(file).peek_plain_text().value_or("");
            if (!text.empty())
                tool_reports = read_tool_output(text);
            // Prose with code blocks is one input, not one for each block.
            if (tool_reports.empty() && is_other_than_json(text)) {
                enqueue_machine({name, "", std::string(unrecognized_text_message)});
                return;
            }
        } catch (const Error& error) {
            if (is_explicit)
                throw_error("{}: {}", escape_control_characters(name), error.what());
            enqueue_machine({name, "", error.what()});
            return;
        }
        if (tool_reports.empty())
            add_documents(*stream, name, is_explicit);
        else
            add_tool_reports(std::move(tool_reports), name);
    }

    void add_tool_reports(std::vector<Report> reports, const std::string& name) {
        flush_batches();
        summary_.add_inputs(reports.size() - 1);
        const Facts defaults = get_default_host();
        for (Report& report : reports) {
            report.label = reports.size() == 1 ? name : format_text("{}:{}", name, report.label);
            try {
                complete_tool_report(compiled_->get_registry(), report, defaults);
            } catch (const Error& error) {
                summary_.add_damaged(report.label, error.what());
                continue;
            }
            add_described_report(report);
        }
    }

    void add_documents(ReportStream& stream, const std::string& name, bool is_explicit) {
        bool has_failed = false;
        const auto read_document = [&]() -> std::optional<ReportStream::Document> {
            try {
                if (has_failed)
                    return std::nullopt;
                return stream.read_document();
            } catch (const Error& error) {
                if (is_explicit)
                    throw_error("{}: {}", escape_control_characters(name), error.what());
                has_failed = true;
                return ReportStream::Document{"", "", error.what()};
            }
        };
        auto document = read_document();
        if (!document && is_explicit)
            throw_error("{}: it is empty", escape_control_characters(name));
        if (!document)
            enqueue_machine({name, "", "it is empty"});
        for (bool is_first = true; document; is_first = false) {
            ReportStream::Document current = std::move(*document);
            document = read_document();
            summary_.add_inputs(document ? 1 : 0);
            enqueue_machine({is_first && !document ? name : name + current.location, std::move(current.text),
                             std::move(current.error)});
        }
    }

    void enqueue_machine(MachineInput machine) {
        throw_if_cancelled();
        constexpr std::size_t max_batch_size = 256U << 10U;
        batch_size_ += machine.text.size() + sizeof machine;
        batch_.push_back(std::move(machine));
        if (batch_size_ < max_batch_size)
            return;
        batch_size_ = 0;
        if (pending_batches_.size() >= max_pending_count_)
            record_oldest_batch();
        pending_batches_.push_back(start_task(
            [this, batch = std::exchange(batch_, {})]() mutable { return evaluate_batch(std::move(batch)); }));
    }

    std::vector<MachineInput> evaluate_batch(std::vector<MachineInput> batch) {
        for (MachineInput& machine : batch) {
            std::optional<Report> report;
            if (machine.read_error.empty() && is_other_than_json(machine.text))
                machine.read_error = unrecognized_text_message;
            try {
                if (machine.read_error.empty())
                    report = parse_report(*compiled_->get_registry().schema, std::exchange(machine.text, {}));
            } catch (const Error& error) {
                machine.read_error = error.what();
            }
            if (!report)
                continue;
            if (report->label.empty())
                report->label = machine.name;
            add_trials_({&*report, 1});
            machine.verdict = evaluate_report(*compiled_, *report);
            machine.digest = make_report_digest(*report, machine.verdict);
        }
        return batch;
    }

    void record_batch(std::vector<MachineInput> batch) {
        for (MachineInput& machine : batch) {
            if (machine.read_error.empty())
                summary_.add_verdict(std::move(machine.verdict), machine.digest);
            else
                summary_.add_damaged(machine.name, machine.read_error);
        }
    }

    void record_oldest_batch() {
        record_batch(pending_batches_.front().get());
        pending_batches_.pop_front();
    }

    void flush_batches() {
        batch_size_ = 0;
        std::vector<MachineInput> last_batch = evaluate_batch(std::exchange(batch_, {}));
        while (!pending_batches_.empty())
            record_oldest_batch();
        record_batch(std::move(last_batch));
    }

    CompiledRequirements* compiled_;
    TrialProvider add_trials_;
    FleetSummary summary_;
    FleetFiles files_;
    bool is_collection_ = false;
    std::vector<MachineInput> batch_;
    std::size_t batch_size_ = 0;
    std::size_t max_pending_count_ = std::clamp<std::size_t>(platform::count_usable_cores() + 1, 2, 8);
    std::deque<std::future<std::vector<MachineInput>>> pending_batches_;
};

} // namespace

FleetVerdict evaluate_machines(CompiledRequirements& compiled, const std::vector<std::string>& machines, Keep keep,
                               const std::vector<fs::path>& excluded_files, const TrialProvider& add_trials) {
    FleetEvaluator evaluator(compiled, keep, excluded_files, add_trials);
    for (const std::string& entry : machines)
        evaluator.add_entry(entry);
    return std::move(evaluator).finish(machines.size() == 1);
}

} // namespace gpuprobe
