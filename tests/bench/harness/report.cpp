#include "harness/report.hpp"

#include <json-c/json.h>
#include <libsmartcols/libsmartcols.h>
#include <sbh.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include <cmath>
#include <fstream>

#include "harness/process.hpp"
#include "harness/timing.hpp"

namespace
{

// Three significant digits, but never an exponent.
std::string number(double value)
{
    std::array<char, 32> text{};
    const bool whole = std::abs(value) >= 100 || value == std::floor(value);
    std::snprintf(text.data(), text.size(), "%.*f",
                  whole                   ? 0
                  : std::abs(value) >= 10 ? 1
                                          : 2,
                  value);
    return text.data();
}

std::string goal(const Verdict &verdict, const std::string &unit)
{
    const Target &target = verdict.target;
    if (target.kind == Target::AT_MOST)
        return "at most " + number(target.bound) + " " + unit;
    if (target.kind == Target::SCALES)
        return "x10 costs at most " + number(target.bound) + "x";
    const std::string peer = verdict.peer.empty() ? target.peers.at(0) : verdict.peer;
    if (target.kind == Target::FASTER)
        return number(target.bound) + "x as fast as " + peer;
    return "at most " + number(target.bound) + "x " + peer;
}

std::string achieved(const Verdict &verdict, const std::string &unit)
{
    if (!verdict.achieved)
        return "-";
    return number(*verdict.achieved) + (verdict.target.kind == Target::AT_MOST ? " " + unit : "x");
}

const char *outcome(const Verdict &verdict)
{
    if (!verdict.achieved)
        return "not measured";
    return verdict.met ? "met" : "MISSED";
}

void print_figures(const Figures &figures, const std::string &unit)
{
    std::printf("  %-16s", figures.contender.c_str());
    if (figures.values.empty()) {
        std::printf("FAILED: %s\n", figures.failure.c_str());
        return;
    }
    std::printf("%10s %s  (%s to %s)", number(quantile(figures.values, .5)).c_str(), unit.c_str(),
                number(quantile(figures.values, 0)).c_str(),
                number(quantile(figures.values, 1)).c_str());
    for (const auto &[name, values] : figures.details)
        std::printf("  %s: %s", name.c_str(), number(quantile(values, .5)).c_str());
    std::printf("\n");
}

// One line on the wide rows' targets of one kind, naming the rows that miss.
void print_criterion(const std::vector<Result> &results, Target::Kind kind, const char *criterion)
{
    std::string misses;
    size_t count = 0;
    for (const Result &result : results) {
        bool judged = false;
        bool met = true;
        for (const Verdict &verdict : result.verdicts)
            if (result.row.group == "wide" && verdict.target.kind == kind) {
                judged = true;
                met = met && verdict.met;
            }
        count += judged;
        if (!met)
            misses += " " + result.row.name;
    }
    if (count > 0)
        std::printf("%s, in %zu wide rows: %s%s\n", criterion, count,
                    misses.empty() ? "yes" : "NO, not in", misses.c_str());
}

struct JsonObject {
    json_object *object = json_object_new_object();

    JsonObject &set(const char *key, json_object *value)
    {
        json_object_object_add(object, key, value);
        return *this;
    }
    JsonObject &set(const char *key, const std::string &text)
    {
        return set(key, json_object_new_string(text.c_str()));
    }
    JsonObject &set(const char *key, double value)
    {
        return set(key, json_object_new_double(value));
    }
};

template <class Items, class Convert> json_object *json_array(const Items &items, Convert convert)
{
    json_object *array = json_object_new_array();
    for (const auto &item : items)
        json_object_array_add(array, convert(item));
    return array;
}

json_object *figures_json(const Figures &figures)
{
    JsonObject json;
    json.set("name", figures.contender);
    if (figures.values.empty())
        return json.set("failure", figures.failure).object;
    JsonObject details;
    for (const auto &[name, values] : figures.details)
        details.set(name.c_str(), quantile(values, .5));
    return json.set("median", quantile(figures.values, .5))
        .set("rounds", json_array(figures.values, json_object_new_double))
        .set("details", details.object)
        .object;
}

json_object *result_json(const Result &result)
{
    const Row &row = result.row;
    const auto verdict_json = [&](const Verdict &verdict) {
        static constexpr std::array kinds{"faster", "within", "scales", "at_most"};
        return JsonObject()
            .set("kind", kinds.at(verdict.target.kind))
            .set("subject", verdict.target.subject)
            .set("peer", verdict.peer)
            .set("bound", verdict.target.bound)
            .set("goal", goal(verdict, row.unit))
            .set("achieved", verdict.achieved ? json_object_new_double(*verdict.achieved) : nullptr)
            .set("met", json_object_new_boolean(verdict.met))
            .object;
    };
    return JsonObject()
        .set("name", row.name)
        .set("group", row.group)
        .set("title", row.title)
        .set("unit", row.unit)
        .set("contenders", json_array(result.figures, figures_json))
        .set("targets", json_array(result.verdicts, verdict_json))
        .object;
}

std::string cpu_model()
{
    std::ifstream cpuinfo("/proc/cpuinfo");
    for (std::string line; std::getline(cpuinfo, line);)
        if (line.starts_with("model name"))
            return line.substr(line.find(':') + 2);
    return "unnamed CPU";
}

json_object *machine_json()
{
    utsname system{};
    uname(&system);
    auto read_clock = [] { now(); };
    return JsonObject()
        .set("cpu", cpu_model())
        .set("cores", static_cast<double>(cpu_count()))
        .set("memory_bytes", static_cast<double>(get_phys_pages() * getpagesize()))
        .set("kernel", std::string(system.release) + " " + system.machine)
        .set("compiler", BENCH_COMPILER)
        .set("peers", BENCH_PEERS)
        .set("sbh", sbh_version())
        .set("clock_ns", mean_time(read_clock, MILLISECOND))
        .object;
}

} // namespace

void print_result(const Result &result)
{
    const Row &row = result.row;
    std::printf("%s: %s\n", row.name.c_str(), row.title.c_str());
    for (const Figures &figures : result.figures)
        print_figures(figures, row.unit);
    std::printf("\n");
    std::fflush(stdout);
}

void print_summary(const std::vector<Result> &results)
{
    libscols_table *table = scols_new_table();
    for (const char *heading : {"ROW", "TARGET", "MEASURED", "VERDICT"})
        scols_table_new_column(table, heading, 0, 0);
    scols_table_set_column_separator(table, "  ");
    for (const Result &result : results)
        for (const Verdict &verdict : result.verdicts) {
            libscols_line *line = scols_table_new_line(table, nullptr);
            scols_line_set_data(line, 0, result.row.name.c_str());
            scols_line_set_data(line, 1, goal(verdict, result.row.unit).c_str());
            scols_line_set_data(line, 2, achieved(verdict, result.row.unit).c_str());
            scols_line_set_data(line, 3, outcome(verdict));
        }
    scols_print_table(table);
    scols_unref_table(table);
    print_criterion(results, Target::FASTER, "No slower than Boost");
    print_criterion(results, Target::SCALES, "At most twice the cost at ten times the size");
}

void write_json(const std::string &path, const std::vector<Result> &results,
                const std::string &python_results)
{
    JsonObject json;
    json.set("machine", machine_json()).set("rows", json_array(results, result_json));
    if (!python_results.empty())
        json.set("python", json_object_from_file(python_results.c_str()));
    const int status = json_object_to_file_ext(path.c_str(), json.object, JSON_C_TO_STRING_PRETTY);
    json_object_put(json.object);
    require(status == 0, path.c_str());
}
